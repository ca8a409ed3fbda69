"""For the API reference: show a default's value, where the source gives the name of a constant."""

from inspect import signature

import griffe


class DefaultValues(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        if func.name != "__init__" or not func.parent.name.endswith(("Classifier", "Clustering")):
            return
        real = signature(griffe.dynamic_import(func.path)).parameters
        for parameter in func.parameters:
            if isinstance(parameter.default, griffe.ExprName | griffe.ExprAttribute):
                parameter.default = repr(real[parameter.name].default)
