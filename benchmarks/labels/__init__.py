"""How well labels are chosen, checked and audited."""
