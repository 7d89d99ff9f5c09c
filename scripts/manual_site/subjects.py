"""Which page and section of the API reference each public name belongs to."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Section:
    """`names` follow `ti.`, and `math.*` stands for those of `ti.math` that no section names.

    `unnamed` maps the title of a class that users never name to its address in the package.
    """

    title: str
    names: str = ""
    note: str = ""
    unnamed: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Subject:
    page: str
    title: str
    introduction: str
    sections: list[Section]


# What only the package itself calls, though the name has no underscore.
INTERNAL_MEMBERS = {
    "ArgPackType": {"holds_arrays", "member_from"},
    "DataType": {"convert", "store"},
    "Expr": {"frozen"},
    "MatrixType": {"accepts"},
    "StructType": {"matches"},
    "TextureType": {"covers", "mismatch"},
    "SparseBuilderType": {"ELEMENT", "KIND", "covers", "mismatch"},
}

SUBJECTS = [
    Subject(
        "runtime",
        "Starting and stopping",
        "[Runtime](runtime.md) lists the options of `ti.init`.",
        [
            Section("The runtime", "init reset sync get_rng_state set_rng_state"),
            Section(
                "Options in effect",
                "cfg",
                "Its attributes are the options of `ti.init`. With no runtime, it is None.",
            ),
            Section(
                "Backends",
                "cpu x64 x86_64 cuda gpu",
                "The values of `arch`. `ti.gpu` asks for any GPU, which here means CUDA.",
            ),
            Section(
                "Taichi's other backends",
                "amdgpu arm64 dx11 dx12 gles metal opengl vulkan DeviceCapability extension",
                "These backends do not exist here. Their names do, so that a program for Taichi"
                " can ask for one and fall back to the CPU.",
            ),
            Section(
                "Log levels",
                "set_logging_level is_logging_effective TRACE DEBUG INFO WARN ERROR CRITICAL",
            ),
            Section("In place of other packages", "install_as_taichi install_as_torch_scatter"),
        ],
    ),
    Subject(
        "kernels",
        "Kernels and loops",
        "[The language](language.md) says what a kernel can contain.",
        [
            Section(
                "Decorators", "kernel func real_func pyfunc data_oriented experimental.real_func"
            ),
            Section(
                "Compiled kernels",
                note="`@ti.kernel` gives a `Kernel`, or a `PackedKernel` if a parameter is an"
                " argument pack with arrays. The `grad` of either is a `Gradient`.",
                unnamed={
                    "Kernel": "_base._core:KernelFunction",
                    "PackedKernel": "_kernels.packs:PackedFunction",
                    "Gradient": "_kernels.derivatives:Gradient",
                },
            ),
            Section("Loops", "ndrange grouped loop_config"),
            Section("Compile time", "static static_assert static_print"),
            Section("Hints", "assume_in_range block_local cache_read_only loop_unique"),
            Section(
                "Values inside a kernel",
                note="While a kernel compiles, each of its variables is an `Expr`, and each ndarray"
                " argument an `ArrayArgument`.",
                unnamed={
                    "Expr": "_language.expr:Expr",
                    "ArrayArgument": "_language.buffers:ArrayValue",
                },
            ),
        ],
    ),
    Subject(
        "types",
        "Types",
        "[The language](language.md) has the rules of conversion.",
        [
            Section(
                "Scalar types",
                "f16 bf16 f32 f64 i8 i16 i32 i64 u1 u8 u16 u32 u64 float16 float32 float64"
                " int8 int16 int32 int64 uint1 uint8 uint16 uint32 uint64",
                "Floats (`f`), signed integers (`i`) and unsigned integers (`u`) of so many bits."
                " Each is a `DataType`, and is also in `ti.types`.",
                {"DataType": "_base.dtypes:DataType"},
            ),
            Section(
                "Vectors and matrices",
                "Vector Matrix types.vector types.matrix",
                unnamed={"MatrixType": "_values.matrix_type:MatrixType"},
            ),
            Section(
                "Structs",
                "dataclass Struct types.struct",
                unnamed={"StructType": "_values.struct:StructType"},
            ),
            Section("Argument packs", "types.argpack ArgPack argpack.*"),
            Section(
                "Annotations of arguments",
                "types.ndarray types.NDArray template types.template Template types.Template "
                "ref types.ref",
            ),
            Section("Quantised types", "types.quant.* BitpackedFields"),
            Section(
                "Tests of types", "types.is_real types.is_integral types.is_signed types.is_tensor"
            ),
        ],
    ),
    Subject(
        "storage",
        "Fields, ndarrays and textures",
        "For examples, see [Runtime](runtime.md) and [Textures](textures.md).",
        [
            Section("Fields", "field Field ScalarField MatrixField StructField Layout"),
            Section("Ndarrays", "ndarray Ndarray ScalarNdarray VectorNdarray MatrixNdarray"),
            Section(
                "Textures",
                "Texture Format types.texture types.rw_texture",
                "Inside a kernel, a texture is a `TextureArgument`.",
                {"TextureArgument": "_language.texture:TextureValue"},
            ),
        ],
    ),
    Subject(
        "layouts",
        "Layouts and sparse fields",
        "For examples, see [Sparse fields](sparse.md).",
        [
            Section(
                "Layouts",
                "root SNode FieldsBuilder",
                "`FieldsBuilder.finalize` gives an `SNodeTree`, and `quant_array` a `QuantArray`.",
                {
                    "SNodeTree": "_storage.fields_builder:SNodeTree",
                    "QuantArray": "_storage.snode:QuantArray",
                },
            ),
            Section(
                "Axes",
                "axes Axis i j k l ij ik il jk jl kl ijk ijl ikl jkl ijkl",
                "`ti.i` to `ti.l` are the first four axes, and `ti.ij` and so on combine them.",
            ),
            Section(
                "Sparse fields",
                "activate deactivate is_active no_activate deactivate_all_snodes rescale_index"
                " sparse.*",
            ),
            Section("Lists", "append length", unnamed={"FieldList": "_language.sparse:FieldList"}),
        ],
    ),
    Subject(
        "operations",
        "Arithmetic and atomics",
        "[Math functions](math.md) gives their accuracy.",
        [
            Section(
                "Arithmetic",
                "abs min max floor ceil round select raw_div raw_mod bit_shr frexp zero one",
            ),
            Section(
                "Elementary functions", "sqrt rsqrt pow exp log sin cos tan asin acos atan2 tanh"
            ),
            Section("Conversions", "cast bit_cast get_addr"),
            Section(
                "Atomics",
                "atomic_add atomic_sub atomic_mul atomic_min atomic_max atomic_and atomic_or"
                " atomic_xor atomic_exchange atomic_cas",
            ),
            Section("Random numbers", "random randn"),
            Section("Small matrices", "solve svd polar_decompose eig sym_eig"),
        ],
    ),
    Subject(
        "math",
        "ti.math",
        "The types and functions of a shading language.",
        [
            Section(
                "Types",
                "math.vec2 math.vec3 math.vec4 math.ivec2 math.ivec3 math.ivec4 math.uvec2"
                " math.uvec3 math.uvec4 math.mat2 math.mat3 math.mat4",
                "Vectors of 2 to 4 floats (`vec`), integers (`ivec`) or unsigned integers (`uvec`),"
                " and square matrices of floats (`mat`). Each is a `MatrixType`.",
            ),
            Section("Constants", "math.e math.pi math.inf math.nan"),
            Section("Functions", "math.*"),
        ],
    ),
    Subject(
        "arrays",
        "Scatters, sorts and sums",
        "For examples, see [Scatter ops](ops.md), [Sorts and prefix sums](sorting.md) and"
        " [In place of torch_scatter](torch-scatter.md).",
        [
            Section(
                "Scatter and gather",
                "scatter scatter_ gather scatter_nd gather_nd segment_csr segment_coo gather_csr",
            ),
            Section("Sorts and prefix sums", "algorithms.*"),
            Section("ti.torch_scatter", "torch_scatter.*", "These need PyTorch."),
        ],
    ),
    Subject(
        "autodiff",
        "ti.ad: differentiation",
        "For examples, see [Differentiation](autodiff.md) and [PyTorch](pytorch.md).",
        [Section("Derivatives", "ad.Tape ad.FwdMode ad.* stop_grad")],
    ),
    Subject(
        "linalg",
        "ti.linalg: sparse solvers",
        "For examples, see [Sparse solvers](linalg.md).",
        [
            Section(
                "Matrices",
                "linalg.SparseMatrixBuilder linalg.SparseMatrix types.sparse_matrix_builder"
                " sparse_matrix_builder",
            ),
            Section("Solvers", "linalg.*"),
        ],
    ),
    Subject(
        "simt",
        "ti.simt: blocks and warps",
        "For examples, see [Blocks and warps](simt.md).",
        [
            Section("Blocks", "simt.block.* global_thread_idx"),
            Section("The grid", "simt.grid.*"),
            Section("Warps", "simt.warp.*"),
            Section("Subgroups", "simt.subgroup.*"),
        ],
    ),
    Subject(
        "modules",
        "ti.graph and ti.aot",
        "For examples, see [Compute graphs](graphs.md) and [AOT modules](aot.md).",
        [
            Section("Graphs", "graph.GraphBuilder graph.*"),
            Section(
                "Saving",
                "aot.Module aot.export aot.export_as aot.cmake_prefix",
                "`add_kernel_template` gives a `KernelTemplate`.",
                {"KernelTemplate": "aot._export:KernelTemplate"},
            ),
            Section("Loading", "aot.load aot.*", unnamed={"LoadedField": "aot._load:LoadedField"}),
        ],
    ),
    Subject(
        "distributed",
        "ti.distributed: MPI",
        "For examples, see [Several processes](distributed.md).",
        [Section("Ranks and grids", "distributed.init distributed.*")],
    ),
    Subject(
        "gui",
        "ti.GUI and ti.tools",
        "For examples, see [2-D windows and files](visualization.md) and [ParaView](paraview.md).",
        [
            Section(
                "Windows",
                "GUI rgb_to_hex hex_to_rgb",
                "A window's events are `GUIEvent`s, and its labels and sliders are `Widget`s.",
                {"GUIEvent": "_gui.events:Event", "Widget": "_gui.widgets:Widget"},
            ),
            Section(
                "Images and videos",
                "tools.imread tools.imwrite tools.imresize tools.imshow tools.VideoManager",
            ),
            Section("Meshes and grids", "tools.*"),
        ],
    ),
    Subject(
        "ui",
        "ti.ui: 3-D windows",
        "For examples, see [3-D windows](ui.md).",
        [
            Section("Windows", "ui.Window ui.Canvas ui.Gui ui.check_ggui_availability"),
            Section(
                "Scenes",
                "ui.Scene ui.Camera ui.make_camera ui.ProjectionMode",
                unnamed={"WindowScene": "ui.scene:WindowScene"},
            ),
            Section("Events and keys", "ui.Event ui.*"),
        ],
    ),
    Subject(
        "inspection",
        "Inspection and profiling",
        "For examples, see [Making a kernel fast](fast-kernels.md).",
        [
            Section(
                "Inspection",
                "inspect",
                unnamed={
                    name: f"_kernels.inspection:{name}"
                    for name in ["Inspection", "Loop", "SerialLoop", "Atomic"]
                },
            ),
            Section("The profiler", "profiler.*"),
        ],
    ),
    Subject(
        "errors",
        "Errors",
        "Each is a subclass of the nearest of Python's own exceptions.",
        [
            Section(
                "While compiling",
                "TaichiCompilationError TaichiSyntaxError TaichiTypeError TaichiNameError"
                " TaichiIndexError",
            ),
            Section(
                "While running", "TaichiRuntimeError TaichiRuntimeTypeError TaichiAssertionError"
            ),
        ],
    ),
]
