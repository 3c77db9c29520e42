// Makes phi kernels callable from Python as custom ops, with autograd and in
// static programs. runtime/paddle_declaration.py declares one custom op for
// each way of giving an op's optional and list arguments.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "opgen/runtime/paddle/convert.h"
#include "paddle/phi/api/include/tensor.h"
#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/device_context.h"
#include "paddle/phi/core/kernel_factory.h"

namespace opgen {

// An attribute. All of a call's travel as one string, because a custom op's own
// attribute types lose digits or cannot be saved.
struct Value {
  Number number;
  std::string text;
  std::vector<Value> items;
};

// One call. Arguments and outputs are numbered as in the op's signature.
class OPGEN_API Frame {
 public:
  struct State;
  explicit Frame(State* state) : state_(*state) {}

  template <typename T>
  T Attr(int argument) const {
    return Read(ValueOf(argument), static_cast<T*>(nullptr));
  }

  const phi::MetaTensor& Meta(int argument);
  std::vector<const phi::MetaTensor*> Metas(int argument);
  paddle::optional<std::vector<const phi::MetaTensor*>> OptionalMetas(
      int argument);
  phi::MetaTensor* MetaOutput(int output);
  std::vector<phi::MetaTensor*> MetaOutputs(int output);
  phi::MetaConfig Config() const;

  // Finds the kernel for the dtype of an attribute if that is set, and else of
  // a tensor. -1 stands for neither. `inputs` are the kernel's tensor
  // arguments.
  void Select(const char* kernel,
              int attribute,
              int tensor,
              phi::DataType otherwise,
              const char* source,
              std::initializer_list<int> inputs);

  const phi::DenseTensor& Input(int argument);
  paddle::optional<phi::DenseTensor> OptionalInput(int argument);
  std::vector<const phi::DenseTensor*> Inputs(int argument);
  paddle::optional<std::vector<const phi::DenseTensor*>> OptionalInputs(
      int argument);
  phi::DenseTensor* Output(int output);
  std::vector<phi::DenseTensor*> Outputs(int output);

  template <typename Function, typename... Args>
  void Launch(const Args&... args) {
    kernel().GetVariadicKernelFn<Function>()(context(), args...);
  }

  // For composite rules.
  const paddle::Tensor& ApiInput(int argument);
  paddle::optional<paddle::Tensor> OptionalApiInput(int argument);
  std::vector<paddle::Tensor> ApiInputs(int argument);
  paddle::optional<std::vector<paddle::Tensor>> OptionalApiInputs(int argument);
  void Return(const paddle::Tensor& result);
  void Return(const std::vector<paddle::Tensor>& results);
  template <typename... T>
  void Return(const std::tuple<T...>& results) {
    std::apply([this](const T&... each) { (Return(each), ...); }, results);
  }

 private:
  const Value& ValueOf(int argument) const;
  const phi::Kernel& kernel() const;
  const phi::DeviceContext& context() const;

  template <typename T>
  T Read(const Value& value, T*) const {
    return value.number.is_int ? static_cast<T>(value.number.whole)
                               : static_cast<T>(value.number.real);
  }
  template <typename T>
  std::vector<T> Read(const Value& value, std::vector<T>*) const {
    std::vector<T> items;
    for (const Value& item : value.items)
      items.push_back(Read(item, static_cast<T*>(nullptr)));
    return items;
  }
  std::string Read(const Value& value, std::string*) const {
    return value.text;
  }
  phi::Scalar Read(const Value& value, phi::Scalar*) const {
    return ToPhi(value.number);
  }
  phi::IntArray Read(const Value& value, phi::IntArray*) const {
    return Read(value, static_cast<std::vector<int64_t>*>(nullptr));
  }
  phi::DataType Read(const Value& value, phi::DataType*) const {
    return static_cast<phi::DataType>(value.number.whole);
  }
  phi::DataLayout Read(const Value& value, phi::DataLayout*) const {
    return common::StringToDataLayout(value.text);
  }
  phi::Place Read(const Value&, phi::Place*) const;

  State& state_;
};

// Constructing one makes an entry known by its name.
struct OPGEN_API Binding {
  Binding(const char* name, void (*infer)(Frame*), void (*run)(Frame*));
  void (*infer)(Frame*);
  void (*run)(Frame*);
};

}  // namespace opgen
