#include "opgen/runtime/dlpack/binding.h"

#include <omp.h>
#include <tvm/ffi/c_api.h>
#include <tvm/ffi/extra/c_env_api.h>

#include <algorithm>
#include <utility>

#if defined(OPGEN_GPU)
#include "opgen/runtime/gpu/memory.h"
#endif

namespace opgen::dlpack {
namespace {

// An error that apache-tvm-ffi already holds.
struct Raised {};

void Check(int status) {
  if (status != 0) throw Raised();
}

template <typename Cell>
const Cell& CellOf(const TVMFFIAny& value) {
  return *reinterpret_cast<const Cell*>(value.v_obj + 1);
}

const TVMFFIAny& AsAny(const void* value) {
  return *static_cast<const TVMFFIAny*>(value);
}

const DLTensor* AsTensor(const TVMFFIAny& value) {
  if (value.type_index == kTVMFFITensor) return &CellOf<DLTensor>(value);
  return value.type_index == kTVMFFIDLTensorPtr
             ? static_cast<const DLTensor*>(value.v_ptr)
             : nullptr;
}

DType FromDlpack(DLDataType type, bool uint16_is_bfloat16) {
  const auto by_size = [&](DType one, DType two, DType four, DType eight) {
    return type.bits == 8    ? one
           : type.bits == 16 ? two
           : type.bits == 32 ? four
           : type.bits == 64 ? eight
                             : DType::kUndefined;
  };
  constexpr DType kNo = DType::kUndefined;
  switch (type.lanes == 1 ? type.code : -1) {
    case kDLFloat:
      return by_size(kNo, DType::kFloat16, DType::kFloat32, DType::kFloat64);
    case kDLBfloat: return by_size(kNo, DType::kBfloat16, kNo, kNo);
    case kDLInt:
      return by_size(DType::kInt8, DType::kInt16, DType::kInt32, DType::kInt64);
    case kDLUInt:
      return by_size(
          DType::kUint8, uint16_is_bfloat16 ? DType::kBfloat16 : kNo, kNo, kNo);
    case kDLBool: return by_size(DType::kBool, kNo, kNo, kNo);
    default: return kNo;
  }
}

DLDataType ToDlpack(DType dtype, bool uint16_is_bfloat16) {
  uint8_t code = IsFloat(dtype)           ? kDLFloat
                 : dtype == DType::kBool  ? kDLBool
                 : dtype == DType::kUint8 ? kDLUInt
                                          : kDLInt;
  if (dtype == DType::kBfloat16)
    code = uint16_is_bfloat16 ? kDLUInt : kDLBfloat;
  return {code, static_cast<uint8_t>(8 * SizeOf(dtype)), 1};
}

// False if each axis steps over all that those of shorter strides reach.
bool MayOverlapItself(const Tensor& x) {
  if (IsContiguous(x)) return false;
  for (int64_t d = 0; d < x.shape.size(); ++d) {
    int64_t reach = 0;
    for (int64_t e = 0; e < x.shape.size(); ++e) {
      if (e != d && std::abs(x.strides[e]) <= std::abs(x.strides[d]))
        reach += (x.shape[e] - 1) * std::abs(x.strides[e]);
    }
    if (x.shape[d] > 1 && std::abs(x.strides[d]) <= reach) return true;
  }
  return false;
}

// A tensor in memory of our own.
struct Owned {
  DLManagedTensorVersioned managed;
  int64_t shape[kMaxRank], strides[kMaxRank];
  size_t bytes;
  void* stream;

  static void Delete(DLManagedTensorVersioned* managed) {
    const std::unique_ptr<Owned> owned(reinterpret_cast<Owned*>(managed));
#if defined(OPGEN_GPU)
    gpu::Release(managed->dl_tensor.data,
                 managed->dl_tensor.device.device_id,
                 owned->stream);
#else
    cpu::Release(managed->dl_tensor.data, owned->bytes);
#endif
  }
};

TVMFFIObjectHandle NewTensor(const Ints& shape,
                             DType dtype,
                             bool uint16_is_bfloat16,
                             DLDevice device,
                             void* stream) {
  const size_t bytes = BytesOf(shape, dtype);
  DLTensor model{nullptr,
                 device,
                 static_cast<int32_t>(shape.size()),
                 ToDlpack(dtype, uint16_is_bfloat16),
                 const_cast<int64_t*>(shape.begin()),
                 nullptr,
                 0};
  TVMFFIObjectHandle handle = nullptr;
  // A framework's own allocator is best, except that for a large block on the
  // host it maps fresh pages.
  if (TVMFFIEnvGetDLPackManagedTensorAllocator() &&
      (device.device_type != kDLCPU || bytes < cpu::kLargeBlock)) {
    Check(TVMFFIEnvTensorAlloc(&model, &handle));
    return handle;
  }
  auto owned = std::make_unique<Owned>();
  const Tensor dense = Contiguous(nullptr, shape, dtype);
  model.shape = std::copy_backward(
      shape.begin(), shape.end(), owned->shape + shape.size());
  model.strides = std::copy_backward(dense.strides.begin(),
                                     dense.strides.end(),
                                     owned->strides + shape.size());
#if defined(OPGEN_GPU)
  model.data = gpu::Acquire(bytes, stream);
#else
  model.data = cpu::Acquire(bytes);
#endif
  owned->managed = {{DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
                    nullptr,
                    Owned::Delete,
                    0,
                    model};
  owned->bytes = bytes;
  owned->stream = stream;
  Check(TVMFFITensorFromDLPackVersioned(
      &owned.release()->managed, 0, 0, &handle));
  return handle;
}

char* DataOf(TVMFFIObjectHandle handle) {
  const auto* tensor =
      reinterpret_cast<const DLTensor*>(static_cast<TVMFFIObject*>(handle) + 1);
  return static_cast<char*>(tensor->data) + tensor->byte_offset;
}

// The outputs of this thread's last call that Python has yet to fetch. A list
// is its length and then its items.
struct Results {
  ~Results() { Reset(0); }

  void Reset(int outputs) {
    for (const TVMFFIAny& value : values) {
      if (value.type_index == kTVMFFITensor) TVMFFIObjectDecRef(value.v_obj);
    }
    values.assign(outputs, TVMFFIAny{});
    places.resize(outputs);
    for (int i = 0; i < outputs; ++i) places[i] = i;
    next = 0;
  }

  TVMFFIAny Take() {
    return next < values.size() ? std::exchange(values[next++], TVMFFIAny{})
                                : TVMFFIAny{};
  }

  std::vector<TVMFFIAny> values;
  std::vector<size_t> places;
  size_t next = 0;
};

thread_local Results results;

}  // namespace

Frame::Frame(const char* op, int outputs, const void* args, int count)
    : op_(op), args_(args), count_(count) {
  flags_ = count > 0 ? AsAny(args).v_int64 : 0;
  results.Reset(outputs);
  if (flags_ & kInPlace)
    overwritten_ = Repeat(List<const Tensor*>{nullptr}, outputs);
  if (const DLTensor* like =
          count > 1 ? AsTensor(static_cast<const TVMFFIAny*>(args)[count - 1])
                    : nullptr) {
    device_type_ = like->device.device_type;
    device_id_ = like->device.device_id;
  }
}

Frame::~Frame() {
  for (void* handle : temporaries_) TVMFFIObjectDecRef(handle);
#if defined(OPGEN_GPU)
  gpu::RestoreDevice();
#endif
}

int Frame::Invoke(const char* op,
                  int outputs,
                  Body body,
                  const void* args,
                  int count,
                  void* result) {
  constexpr const char* kKinds[] = {"ValueError",
                                    "TypeError",
                                    "NotImplementedError",
                                    "IndexError",
                                    "RuntimeError"};
  try {
    Frame frame(op, outputs, args, count);
    body(frame);
    *static_cast<TVMFFIAny*>(result) = results.Take();
    return 0;
  } catch (const Error& error) {
    const std::string prefix = std::string(op) + ": ", text = error.what();
    TVMFFIErrorSetRaisedFromCStr(
        kKinds[static_cast<int>(error.kind)],
        (text.rfind(prefix, 0) == 0 ? text : prefix + text).c_str());
  } catch (const std::bad_alloc&) {
    TVMFFIErrorSetRaisedFromCStr(
        "MemoryError", (std::string(op) + ": out of memory.").c_str());
  } catch (const std::exception& error) {
    TVMFFIErrorSetRaisedFromCStr(
        "RuntimeError", (std::string(op) + ": " + error.what()).c_str());
  } catch (const Raised&) {
  }
  results.Reset(0);
  return -1;
}

void Frame::Refuse(const char* name, const char* wanted) const {
  throw Error(ErrorKind::kInvalidType,
              std::string("`") + name + "` must be " + wanted + ".");
}

const void* Frame::Next(const char* name) {
  if (position_ >= count_) Refuse(name, "given");
  return static_cast<const TVMFFIAny*>(args_) + position_++;
}

Tensor Frame::View(const void* value, const char* name) {
  const DLTensor* x = AsTensor(AsAny(value));
  if (x == nullptr) Refuse(name, "a tensor");
  if (device_type_ == 0)
    device_type_ = x->device.device_type, device_id_ = x->device.device_id;
#if defined(OPGEN_GPU)
  if (!gpu::Reaches(x->device.device_type) || x->device.device_id != device_id_)
    Refuse(name, "on the GPU that the other tensors are on");
#else
  if (x->device.device_type != kDLCPU && x->device.device_type != kDLCUDAHost)
    Refuse(name, "on the CPU, which this op was loaded for");
#endif
  const DType dtype = FromDlpack(x->dtype, flags_ & kUint16IsBfloat16);
  if (dtype == DType::kUndefined)
    Refuse(name, "a tensor of bools, of ints or of real floats");
  if (x->ndim > kMaxRank)
    Fail(ErrorKind::kInvalidArgument,
         ("`" + std::string(name) + "` has more than 9 axes.").c_str());
  Tensor view = Contiguous(static_cast<char*>(x->data) + x->byte_offset,
                           Ints(x->shape, x->shape + x->ndim),
                           dtype);
  if (x->strides) std::copy_n(x->strides, x->ndim, view.strides.begin());
  if (x->data == nullptr && Product(view.shape) > 0)
    Refuse(name, "a tensor that has elements in memory");
  return view;
}

Tensor Frame::Input(const char* name, bool optional) {
  const void* value = Next(name);
  return optional && AsAny(value).type_index == kTVMFFINone ? Tensor()
                                                            : View(value, name);
}

Tensors Frame::Inputs(const char* name, bool optional) {
  const TVMFFIAny& value = AsAny(Next(name));
  if (optional && value.type_index == kTVMFFINone) return {};
  if (value.type_index != kTVMFFIArray && value.type_index != kTVMFFIList)
    Refuse(name, "a list of tensors");
  const auto& items = CellOf<TVMFFISeqCell>(value);
  std::vector<Tensor>& views = lists_.emplace_back();
  for (int64_t i = 0; i < items.size; ++i)
    views.push_back(View(static_cast<const TVMFFIAny*>(items.data) + i, name));
  return {views.data(), items.size, true};
}

namespace {

// Python converts an attribute and says what is wrong with it. These only
// refuse what is not of the exact type.
template <typename T>
bool Read(const TVMFFIAny& value, T* result) {
  const bool is_int = value.type_index == kTVMFFIInt,
             is_float = value.type_index == kTVMFFIFloat;
  if constexpr (std::is_same_v<T, String>) {
    if (value.type_index == kTVMFFISmallStr)
      *result = String(value.v_bytes, value.small_str_len);
    if (value.type_index == kTVMFFIRawStr) *result = value.v_c_str;
    if (value.type_index == kTVMFFIStr)
      *result = String(CellOf<TVMFFIByteArray>(value).data,
                       CellOf<TVMFFIByteArray>(value).size);
    return value.type_index == kTVMFFISmallStr ||
           value.type_index == kTVMFFIRawStr || value.type_index == kTVMFFIStr;
  } else if constexpr (std::is_same_v<T, bool>) {
    *result = value.v_int64 != 0;
    return value.type_index == kTVMFFIBool;
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    *result = static_cast<T>(value.v_int64);
    return is_int && static_cast<int64_t>(*result) == value.v_int64;
  } else {
    *result = is_int ? T(value.v_int64) : T(value.v_float64);
    return is_int || is_float;
  }
}

template <typename T>
bool Read(const TVMFFIAny& value, List<T>* result) {
  if constexpr (std::is_same_v<T, int64_t>) {
    if (value.type_index == kTVMFFIInt) return *result = {value.v_int64}, true;
  }
  if (value.type_index != kTVMFFIArray && value.type_index != kTVMFFIList)
    return false;
  const auto& items = CellOf<TVMFFISeqCell>(value);
  for (int64_t i = 0; i < items.size; ++i) {
    T item{};
    if (!Read(static_cast<const TVMFFIAny*>(items.data)[i], &item))
      return false;
    result->push_back(item);
  }
  return true;
}

}  // namespace

template <typename T>
T Frame::Attr(const char* name) {
  T result{};
  if (!Read(AsAny(Next(name)), &result))
    Refuse(name, "of the type that the op's signature gives");
  return result;
}

template bool Frame::Attr(const char*);
template int Frame::Attr(const char*);
template int64_t Frame::Attr(const char*);
template float Frame::Attr(const char*);
template double Frame::Attr(const char*);
template Number Frame::Attr(const char*);
template DType Frame::Attr(const char*);
template String Frame::Attr(const char*);
template Ints Frame::Attr(const char*);
template Floats Frame::Attr(const char*);
template Bools Frame::Attr(const char*);
template Strings Frame::Attr(const char*);

void Frame::Require(DType dtype,
                    const char* source,
                    std::initializer_list<DType> known) const {
  if (std::find(known.begin(), known.end(), dtype) != known.end()) return;
  std::string names;
  for (DType each : known) names += (names.empty() ? "" : ", ") + ToText(each);
  throw Error(ErrorKind::kInvalidType,
              source + (" must be one of " + names) + ", but received " +
                  ToText(dtype) + ".");
}

void Frame::Overwrite(int output, const Tensor& input) {
  if (flags_ & kInPlace && input.present) overwritten_[output] = &input;
}

Tensor Frame::Output(int index, const Ints& shape, DType dtype, int64_t item) {
  if (const Tensor* input = At(overwritten_, index)) {
    if (input->shape != shape || input->dtype != dtype) {
      Fail(ErrorKind::kInvalidArgument,
           "a result of %s %s cannot replace an input of %s %s in place.",
           dtype,
           shape,
           input->dtype,
           input->shape);
    }
    if (MayOverlapItself(*input)) {
      Fail(ErrorKind::kInvalidArgument,
           "a tensor whose elements share memory cannot be written in place.");
    }
    return *input;
  }
  if (index < 60 && flags_ >> (kUnwanted + index) & 1) return {};
  const DLDevice device{
      static_cast<DLDeviceType>(device_type_ == 0 || device_type_ == kDLCUDAHost
                                    ? kDLCPU
                                    : device_type_),
      device_id_};
  const size_t place = results.places[index];
  TVMFFIAny& value =
      results.values[results.values[place].type_index == kTVMFFIInt
                         ? place + 1 + item
                         : place];
  value.v_ptr =
      NewTensor(shape, dtype, flags_ & kUint16IsBfloat16, device, Stream());
  value.type_index = kTVMFFITensor;
  return Contiguous(DataOf(value.v_ptr), shape, dtype);
}

void Frame::SetOutputCount(int index, int64_t count) {
  if (count < 0 || count > kMaxList)
    Fail(ErrorKind::kInvalidArgument, "a list cannot have %s tensors.", count);
  const size_t place = results.places[index];
  results.values[place].type_index = kTVMFFIInt;
  results.values[place].v_int64 = count;
  results.values.insert(results.values.begin() + place + 1, count, TVMFFIAny{});
  for (size_t later = index + 1; later < results.places.size(); ++later)
    results.places[later] += count;
}

int Frame::Threads() { return omp_get_max_threads(); }

#if defined(OPGEN_GPU)
void* Frame::Stream() {
  gpu::UseDevice(device_id_);
  return TVMFFIEnvGetStream(device_type_, device_id_);
}

void* Frame::Scratch(size_t bytes) {
  const DLDevice device{static_cast<DLDeviceType>(device_type_), device_id_};
  return DataOf(temporaries_.emplace_back(NewTensor(
      {static_cast<int64_t>(bytes)}, DType::kUint8, false, device, Stream())));
}
#else
void* Frame::Stream() { return nullptr; }
void* Frame::Scratch(size_t bytes) { return arena_.Allocate(bytes); }
#endif

RandomKey Frame::NextKey(int64_t) {
  const TVMFFIAny& function = AsAny(Next("the source of random keys"));
  if (function.type_index != kTVMFFIFunction)
    Refuse("the source of random keys", "a function");
  TVMFFIAny seed{};
  Check(TVMFFIFunctionCall(function.v_obj, nullptr, 0, &seed));
  return {seed.v_int64, 0};
}

}  // namespace opgen::dlpack

// Its argument, a tensor, only tells apache-tvm-ffi which framework's to
// return.
extern "C" OPGEN_API int __tvm_ffi_opgen_next(void*,
                                              const TVMFFIAny*,
                                              int32_t,
                                              TVMFFIAny* result) {
  *result = opgen::dlpack::results.Take();
  return 0;
}
