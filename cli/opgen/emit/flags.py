"""The compiler flags that results depend on, for the cache's builds and the stand-alone ones alike."""

# Contracting a product and a sum would let one value differ between the loops that compute it.
COMMON_FLAGS = (
    "-std=c++17",
    "-fPIC",
    "-fvisibility=hidden",
    "-fwrapv",
    "-fno-math-errno",
    "-ffp-contract=off",
    "-Wno-psabi",
)

# For nvcc, which passes the flags above on to the host's compiler.
CUDA_FLAGS = ("-std=c++17", "-fmad=false", "--expt-relaxed-constexpr")
