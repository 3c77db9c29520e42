"""What the fluid framework's names are called in phi, and the headers that declare them."""

from importlib.resources import files
from pathlib import Path
from typing import NamedTuple


class Spelling(NamedTuple):
    text: str
    header: str


# proto::VarType: the legacy number and the spec's dtype.
LEGACY_DTYPES = {
    "BOOL": (0, "bool"),
    "INT16": (1, "int16"),
    "INT32": (2, "int32"),
    "INT64": (3, "int64"),
    "FP16": (4, "float16"),
    "FP32": (5, "float32"),
    "FP64": (6, "float64"),
    "UINT8": (20, "uint8"),
    "INT8": (21, "int8"),
    "BF16": (22, "bfloat16"),
    "COMPLEX64": (23, "complex64"),
    "COMPLEX128": (24, "complex128"),
}

# Legacy-style stand-ins for the few framework calls that phi lacks.
SUPPORT = Path(str(files("opgen_templates") / "migrate" / "support.h"))

# Headers under operators/ whose contents phi has, so that they are not carried along.
PROVIDED_HEADERS = frozenset(
    {
        "amp/fp16_type_traits.h",
        "detail/safe_ref.h",
        "eigen/eigen_function.h",
        "jit/kernels.h",
        "math/blas.h",
        "math/im2col.h",
        "math/math_function.h",
        "math/math_function_impl.h",
        "math/softmax.h",
        "math/vol2col.h",
    }
)
FRAMEWORK_NAMESPACES = frozenset({"framework", "platform", "memory", "string", "imperative", "distributed"})

_FUNCS = "paddle/phi/kernels/funcs/"
_GPU = "paddle/phi/backends/gpu/"
DENSE_TENSOR = "paddle/phi/core/dense_tensor.h"
ENFORCE = "paddle/phi/core/enforce.h"

# Header, today's namespace, and names: `Old=New`, or one that has not changed.
_TABLE = (
    (
        DENSE_TENSOR,
        "",
        "Tensor=DenseTensor LoDTensor=DenseTensor DenseTensor Variable=DenseTensor DDim DataLayout",
    ),
    (DENSE_TENSOR, "", "LoD=LegacyLoD DataType proto::VarType::Type=DataType proto::VarType_Type=DataType"),
    (DENSE_TENSOR, "phi::", "Place CPUPlace CUDAPlace=GPUPlace CUDAPinnedPlace=GPUPinnedPlace XPUPlace"),
    (DENSE_TENSOR, "phi::", "is_cpu_place is_gpu_place is_xpu_place is_cuda_pinned_place is_same_place"),
    (DENSE_TENSOR, "phi::", "DataTypeToString SizeOfType=SizeOf"),
    (
        DENSE_TENSOR,
        "phi::dtype::",
        "float16 bfloat16 complex complex64=complex<float> complex128=complex<double>",
    ),
    (DENSE_TENSOR, "common::", "StringToDataLayout DataLayoutToString"),
    (
        "paddle/common/ddim.h",
        "common::",
        "make_ddim vectorize product slice_ddim flatten_to_1d flatten_to_2d",
    ),
    (
        "paddle/common/ddim.h",
        "common::",
        "flatten_to_3d stride stride_numel arity contain_unknown_dim Dim make_dim",
    ),
    ("paddle/common/ddim.h", "common::", "vectorize2int=vectorize<int>"),
    (DENSE_TENSOR, "phi::dtype::", "platform::isfinite=isfinite platform::isnan=isnan platform::isinf=isinf"),
    (
        "paddle/phi/backends/cpu/cpu_info.h",
        "phi::backends::cpu::",
        "MayIUse cpu_isa_t isa_any avx avx2 avx512f",
    ),
    (f"{_FUNCS}jit/helper.h", "phi::", "jit"),
    ("paddle/common/array.h", "common::", "Array"),
    (ENFORCE, "common::", "errors demangle"),
    ("paddle/phi/backends/cpu/cpu_context.h", "", "CPUDeviceContext=CPUContext CPUContext"),
    (f"{_GPU}gpu_context.h", "", "CUDADeviceContext=GPUContext GPUContext"),
    ("paddle/phi/backends/xpu/xpu_context.h", "", "XPUDeviceContext=XPUContext XPUContext"),
    ("paddle/phi/core/device_context.h", "phi::", "DeviceContext"),
    ("paddle/phi/backends/context_pool.h", "phi::", "DeviceContextPool"),
    ("paddle/phi/common/amp_type_traits.h", "phi::dtype::", "MPTypeTrait"),
    ("paddle/phi/common/memory_utils.h", "phi::memory_utils::", "memory::Copy=Copy memory::Alloc=Alloc"),
    ("paddle/phi/common/memory_utils.h", "phi::", "AllocationPtr=Allocator::AllocationPtr"),
    ("paddle/phi/common/transform.h", "phi::", "Transform"),
    ("paddle/phi/core/generator.h", "phi::", "GetCPURandomEngine DefaultCPUGenerator Generator"),
    (
        "paddle/phi/core/generator.h",
        "phi::",
        "GetDefaultCUDAGenerator=DefaultCUDAGenerator DefaultCUDAGenerator",
    ),
    ("paddle/phi/core/lod_utils.h", "phi::", "ToAbsOffset AppendLoD=AppendLegacyLoD"),
    ("paddle/phi/core/lod_utils.h", "phi::", "ConvertToLengthBasedLoD=ConvertToLengthBasedLegacyLoD"),
    ("<vector>", "std::", "Vector=vector CPUVector=vector"),
    (
        "paddle/phi/core/tensor_utils.h",
        "phi::",
        "TensorFromVector TensorToVector TensorFromArray ReshapeToMatrix",
    ),
    (
        "paddle/phi/core/utils/data_type.h",
        "phi::",
        "VisitDataType VisitDataTypeTiny IsComplexType ToComplexType",
    ),
    ("paddle/phi/core/utils/data_type.h", "phi::", "ToRealType"),
    ("paddle/utils/string/printf.h", "paddle::string::", "Sprintf"),
    ("paddle/utils/string/string_helper.h", "paddle::string::", "join_strings"),
    (f"{_FUNCS}eigen/common.h", "", "EigenTensor EigenMatrix EigenVector EigenScalar EigenDim"),
    (f"{_FUNCS}eigen/common.h", "phi::", "To32BitIndex"),
    (f"{_FUNCS}for_range.h", "phi::funcs::", "ForRange"),
    (f"{_FUNCS}math_function.h", "phi::funcs::", "SetConstant set_constant Transpose TransposeNormal"),
    (f"{_FUNCS}math_function.h", "phi::funcs::", "RowwiseAdd ColwiseSum RowwiseSum RowwiseMean"),
    (f"{_FUNCS}blas/blas.h", "phi::funcs::", "GetBlas Blas BlasT CBlas MatDescriptor CreateMatrixDescriptor"),
    (f"{_FUNCS}function_traits.h", "phi::funcs::", "FunctionTraits"),
    (f"{_FUNCS}fast_divmod.h", "phi::funcs::", "FastDivMod=FastDivMod<int>"),
    (f"{_GPU}gpu_info.h", "phi::backends::gpu::", "GetCUDAMultiProcessors=GetGPUMultiProcessors"),
    (
        f"{_GPU}gpu_info.h",
        "phi::backends::gpu::",
        "GetCUDAMaxThreadsPerMultiProcessor=GetGPUMaxThreadsPerMultiProcessor",
    ),
    (f"{_FUNCS}im2col.h", "phi::funcs::", "Im2ColFunctor Col2ImFunctor ColFormat"),
    (f"{_FUNCS}vol2col.h", "phi::funcs::", "Vol2ColFunctor Col2VolFunctor"),
    (f"{_FUNCS}softmax.h", "phi::funcs::", "SoftmaxFunctor SoftmaxGradFunctor"),
    (
        f"{_FUNCS}eigen/eigen_function.h",
        "phi::funcs::",
        "EigenBroadcast EigenBroadcastGrad EigenConstant EigenSign",
    ),
    (f"{_FUNCS}eigen/eigen_function.h", "phi::funcs::", "EigenReverse EigenAdd EigenSub EigenSlice EigenPad"),
    (f"{_FUNCS}eigen/eigen_function.h", "phi::funcs::", "EigenScale EigenErf EigenErfGrad EigenL1Norm"),
    (f"{_FUNCS}eigen/eigen_function.h", "phi::funcs::", "EigenL1NormGrad EigenRankLoss EigenRankLossGrad"),
    (f"{_FUNCS}eigen/eigen_function.h", "phi::funcs::", "EigenLogLoss EigenLogLossGrad EigenHingeLoss"),
    (f"{_FUNCS}eigen/eigen_function.h", "phi::funcs::", "EigenHingeLossGrad"),
    (
        f"{_FUNCS}aligned_vector.h",
        "phi::",
        "AlignedVector GetVectorizedSize platform::Load=Load platform::Store=Store",
    ),
    (f"{_GPU}gpu_primitives.h", "phi::", "CudaAtomicAdd CudaAtomicMax CudaAtomicMin PADDLE_CUDA_NUM_THREADS"),
    (f"{_GPU}gpu_launch_config.h", "phi::backends::gpu::", "GpuLaunchConfig GetGpuLaunchConfig1D"),
    (f"{_GPU}gpu_launch_config.h", "phi::backends::gpu::", "GetGpuLaunchConfig2D"),
    (
        f"{_GPU}gpu_device_function.h",
        "phi::backends::gpu::",
        "CudaShuffleDownSync CudaShuffleXorSync reduceSum",
    ),
    (f"{_GPU}gpu_device_function.h", "phi::backends::gpu::", "CudaShuffleSync"),
    (
        f"{_GPU}gpu_info.h",
        "phi::backends::gpu::",
        "GetCurrentDeviceId GpuMemsetAsync GpuMemcpyAsync GpuMemcpySync",
    ),
)
SPELLINGS = {
    word.partition("=")[0]: Spelling(namespace + word.rpartition("=")[2], header)
    for header, namespace, words in _TABLE
    for word in words.split()
} | {
    f"proto::VarType::{old}": Spelling(f"DataType::{name.upper()}", DENSE_TENSOR)
    for old, (_, name) in LEGACY_DTYPES.items()
}

# Macros, constants and the rewrites' own words, which need only a header or at most a new name.
WORDS = {
    word.partition("=")[0]: Spelling(word.rpartition("=")[2], header)
    for header, words in (
        (
            "glog/logging.h",
            "VLOG LOG DLOG VLOG_IS_ON CHECK CHECK_EQ CHECK_NE CHECK_GT CHECK_GE CHECK_LT CHECK_LE",
        ),
        (ENFORCE, "PADDLE_ENFORCE PADDLE_THROW PADDLE_ENFORCE_NOT_NULL GET_DATA_SAFELY PADDLE_ENFORCE_EQ"),
        (
            ENFORCE,
            "PADDLE_ENFORCE_NE PADDLE_ENFORCE_GT PADDLE_ENFORCE_GE PADDLE_ENFORCE_LT PADDLE_ENFORCE_LE",
        ),
        (ENFORCE, "PADDLE_ENFORCE_CUDA_SUCCESS=PADDLE_ENFORCE_GPU_SUCCESS PADDLE_ENFORCE_GPU_SUCCESS"),
        (ENFORCE, "BOOST_GET=PADDLE_GET BOOST_GET_CONST=PADDLE_GET_CONST PADDLE_GET PADDLE_GET_CONST"),
        ("paddle/common/hostdevice.h", "HOSTDEVICE DEVICE"),
        ("paddle/common/macros.h", "UNLIKELY LIKELY UNUSED DISABLE_COPY_AND_ASSIGN"),
        ("<cassert>", "PADDLE_ASSERT=assert assert"),
        ("<cfloat>", "FLT_MAX FLT_MIN FLT_EPSILON DBL_MAX DBL_MIN DBL_EPSILON"),
        ("<climits>", "INT_MAX INT_MIN"),
        ("<cstring>", "memcpy memset"),
        ("paddle/phi/core/utils/data_type.h", "TransToPhiDataType TransToProtoVarType"),
        (f"{_FUNCS}blas/blas.h", "CblasTrans CblasNoTrans"),
        (f"{_FUNCS}eigen/common.h", "eigen_device"),
        (f"{_GPU}gpu_helper.h", "CUDA_KERNEL_LOOP CUDA_KERNEL_LOOP_TYPE"),
        (f"{_GPU}gpu_device_function.h", "CREATE_SHFL_MASK CUDA_LAUNCH_KERNEL_HELPER FULL_WARP_MASK"),
        ("paddle/phi/backends/xpu/enforce_xpu.h", "PADDLE_ENFORCE_XPU_SUCCESS PADDLE_ENFORCE_XDNN_SUCCESS"),
    )
    for word in words.split()
}

# The header of each qualified name of a library. A namespace alone stands for its other names.
LIBRARY_HEADERS = {
    f"{namespace}::{word}".removesuffix("::*"): header
    for namespace, header, words in (
        (
            "std",
            "<algorithm>",
            "min max sort stable_sort partial_sort nth_element fill fill_n copy copy_n find",
        ),
        (
            "std",
            "<algorithm>",
            "find_if reverse transform unique remove max_element min_element shuffle count",
        ),
        ("std", "<algorithm>", "lower_bound upper_bound all_of any_of for_each"),
        ("std", "<array>", "array"),
        ("std", "<cmath>", "abs fabs exp log pow sqrt floor ceil round isnan isinf isfinite tanh fmod"),
        ("std", "<cstring>", "memcpy memset"),
        ("std", "<functional>", "function multiplies greater less plus"),
        ("std", "<limits>", "numeric_limits"),
        ("std", "<list>", "list"),
        ("std", "<map>", "map"),
        ("std", "<memory>", "shared_ptr unique_ptr make_shared"),
        ("std", "<numeric>", "accumulate iota partial_sum inner_product"),
        ("std", "<queue>", "queue priority_queue"),
        ("std", "<random>", "random_device mt19937 mt19937_64 minstd_rand default_random_engine"),
        ("std", "<random>", "uniform_real_distribution uniform_int_distribution normal_distribution"),
        ("std", "<set>", "set"),
        ("std", "<sstream>", "stringstream ostringstream"),
        ("std", "<string>", "string to_string"),
        ("std", "<tuple>", "tuple tie make_tuple"),
        ("std", "<type_traits>", "is_same is_same_v enable_if conditional is_floating_point is_integral"),
        ("std", "<unordered_map>", "unordered_map"),
        ("std", "<unordered_set>", "unordered_set"),
        ("std", "<utility>", "pair make_pair move swap"),
        ("std", "<vector>", "vector"),
        ("Eigen", f"{_FUNCS}eigen/common.h", "*"),
        ("Eigen", "Eigen/Dense", "Matrix PartialPivLU LLT BDCSVD JacobiSVD SelfAdjointEigenSolver"),
        ("cub", "<cub/cub.cuh>", "*"),
        ("thrust", "<thrust/device_vector.h>", "*"),
        ("thrust", "<thrust/execution_policy.h>", "device cuda"),
        ("thrust", "<thrust/host_vector.h>", "host_vector"),
        ("thrust", "<thrust/random.h>", "minstd_rand uniform_real_distribution normal_distribution"),
        ("phi", "paddle/phi/core/tensor_utils.h", "Copy"),
        ("paddle", "paddle/phi/api/all.h", "Tensor"),
    )
    for word in words.split()
}
