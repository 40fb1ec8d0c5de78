"""Numba's compiler, less the work that a user's first fit would wait for in vain.

Numba optimises and assembles each function alone, again inside each caller, and once more inside
the wrapper through which Python calls it. Here each is optimised once, with the function that
Python calls, and the wrapper not at all. This overrides private methods of Numba's code library.
"""

from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

#: Numba's passes that are left out. Annotations would keep each function's whole syntax tree alive.
NEEDLESS = {"annotate_types"}
NEEDLESS_WITHOUT_ARRAYS = {"inline_closure_likes", "nopython_rewrites", "inline_overloads"}


class _Library(JITCodeLibrary):
    """The code of one function, with that of its callees."""

    #: Whether the function is kept apart from its callers. Each inlined copy takes compiling.
    apart = True
    #: Whether its loops are to be unrolled.
    unrolled = True

    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            is_wrapper = function.name.startswith("_ZN7cpython")
            if self.apart and function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
                if is_wrapper:
                    function.attributes.add("optnone")
        super().add_ir_module(ir_module)

    def _optimize_functions(self, ll_module: Any) -> None:
        ll_module.data_layout = self._codegen._data_layout


class _ForPython(_Library):
    """The code of a function that Python calls."""

    def _optimize_final_module(self) -> None:
        unrolled = all(getattr(code, "unrolled", True) for code in (self, *self._linking_libraries))
        options = binding.create_pipeline_tuning_options(speed_level=3 if unrolled else 2)
        options.loop_vectorization = True
        options.loop_unrolling = options.loop_interleaving = unrolled
        builder = binding.create_pass_builder(self._codegen._tm, options)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _ForCallers(_Library):
    """The code of a function that is optimised and assembled only as a part of its callers."""

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # This keeps a copy for the callers.
        self._finalized = False
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # LLVM emits no code for these.


class Pipeline(Compiler):
    """Numba's usual passes, with those libraries."""

    def define_pipelines(self) -> Any:
        state, function = self.state, self.state.func_id.func
        kind = _ForCallers if state.flags.no_cpython_wrapper else _ForPython
        state.library = kind(state.targetctx.codegen(), function.__qualname__)
        if kind is _ForPython:
            state.library.enable_object_caching()
        else:
            state.library.apart = "range" in function.__code__.co_names  # A loop repays a call.
        state.library.unrolled = state.flags.nrt
        (passes,) = super().define_pipelines()
        skipped = NEEDLESS if state.flags.nrt else NEEDLESS | NEEDLESS_WITHOUT_ARRAYS
        passes.passes = [entry for entry in passes.passes if entry[0].name() not in skipped]
        return [passes]
