"""For the API reference: show a default's value, where the source gives the name of a constant."""

import griffe


class DefaultValues(griffe.Extension):
    def on_attribute_instance(self, *, attr, **_):
        is_named = isinstance(attr.value, griffe.ExprName | griffe.ExprAttribute)
        if is_named and attr.parent.name.endswith("Classifier") and not attr.name.startswith("_"):
            attr.value = repr(griffe.dynamic_import(attr.path))
