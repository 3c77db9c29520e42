// Stand-ins for framework calls that phi lacks. A migrated source gets those that it uses.
// They are read like any legacy helper, so they use the legacy spellings.
#pragma once

namespace paddle {
namespace operators {

inline std::vector<framework::DDim> InputDims(const std::vector<const MetaTensor*>& inputs) {
  std::vector<framework::DDim> dims;
  for (const MetaTensor* input : inputs) {
    dims.push_back(input->dims());
  }
  return dims;
}

inline void SetOutputDims(const std::vector<MetaTensor*>& outputs,
                          const std::vector<framework::DDim>& dims) {
  PADDLE_ENFORCE_EQ(outputs.size(), dims.size(),
                    platform::errors::InvalidArgument("Expected one shape for each output."));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i]) outputs[i]->set_dims(dims[i]);
  }
}

inline void ShareEachLod(const std::vector<const MetaTensor*>& inputs,
                         const std::vector<MetaTensor*>& outputs) {
  for (size_t i = 0; i < inputs.size() && i < outputs.size(); ++i) {
    if (outputs[i]) outputs[i]->share_lod(*inputs[i]);
  }
}

template <typename T>
framework::Tensor TemporaryTensor(const platform::DeviceContext& dev_ctx, const framework::DDim& dims) {
  framework::Tensor tensor;
  tensor.Resize(dims);
  dev_ctx.Alloc<T>(&tensor);
  return tensor;
}

// Copies with the context of whichever side is not the host.
inline void CopyTensor(const framework::Tensor& src, const platform::Place& place, bool blocking,
                       framework::Tensor* dst) {
  auto& pool = platform::DeviceContextPool::Instance();
  phi::Copy(*pool.Get(platform::is_cpu_place(place) ? src.place() : place), src, place, blocking, dst);
}

constexpr char kEmptyVarName[] = "@EMPTY@";

// An output that nobody wants is null, where it used to have the empty name.
template <typename TensorType>
std::vector<std::string> OutputNames(const std::vector<TensorType*>& outputs) {
  std::vector<std::string> names;
  for (const TensorType* output : outputs) {
    names.emplace_back(output ? "output" : kEmptyVarName);
  }
  return names;
}

// The device context is phi's already.
template <typename Context>
struct ConvertToPhiContext {
  using TYPE = Context;
};

// A block size: the next power of two, from one warp up to the device's limit.
inline int RoundToPowerOfTwo(int n) {
  int size = 32;
  while (size < n && size < 1024) size *= 2;
  return size;
}

struct OpKernelType {
  OpKernelType(framework::DataType dtype, const platform::Place& place) : data_type_(dtype), place_(place) {}

  framework::DataType data_type_;
  platform::Place place_;
};

inline void TransDataType(const OpKernelType& from, const OpKernelType& to, const framework::Tensor& in,
                          framework::Tensor* out) {
  auto converted = paddle::Tensor(std::make_shared<framework::Tensor>(in)).cast(to.data_type_);
  *out = *static_cast<framework::Tensor*>(converted.impl().get());
}

// A view of a kernel's input for code that is written with paddle::Tensor.
inline paddle::Tensor AsTensor(const framework::Tensor& tensor) {
  return paddle::Tensor(std::make_shared<framework::Tensor>(tensor));
}

inline std::vector<paddle::Tensor> AsTensors(const std::vector<const framework::Tensor*>& inputs) {
  std::vector<paddle::Tensor> tensors;
  for (const framework::Tensor* input : inputs) {
    tensors.push_back(AsTensor(*input));
  }
  return tensors;
}

// The output shares the result's memory.
inline void SetOutput(const paddle::Tensor& result, framework::Tensor* output) {
  if (output && result.defined()) {
    *output = *static_cast<const framework::Tensor*>(result.impl().get());
  }
}

inline std::vector<std::vector<int64_t>> Shapes(const std::vector<const MetaTensor*>& inputs) {
  std::vector<std::vector<int64_t>> shapes;
  for (const MetaTensor* input : inputs) {
    shapes.push_back(framework::vectorize(input->dims()));
  }
  return shapes;
}

inline std::vector<framework::DataType> DataTypes(const std::vector<const MetaTensor*>& inputs) {
  std::vector<framework::DataType> dtypes;
  for (const MetaTensor* input : inputs) {
    dtypes.push_back(input->dtype());
  }
  return dtypes;
}

}  // namespace operators
}  // namespace paddle
