#include "opgen/runtime/paddle/binding.h"

#include "opgen/runtime/paddle/call_state.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/compat/convert_utils.h"

namespace opgen {

const Value& Frame::ValueOf(int argument) const {
  return state_.values.at(kAttributes +
                          state_.layout->args.at(argument).number.whole);
}

phi::Place Frame::Read(const Value&, phi::Place*) const { return state_.place; }
phi::MetaConfig Frame::Config() const { return {state_.running, false}; }
const phi::Kernel& Frame::kernel() const { return *state_.kernel; }
const phi::DeviceContext& Frame::context() const {
  return *phi::DeviceContextPool::Instance().Get(state_.place);
}

const phi::MetaTensor& Frame::Meta(int argument) {
  return state_.Has(argument) ? state_.metas.emplace_back(Input(argument))
                              : state_.metas.emplace_back();
}

std::vector<const phi::MetaTensor*> Frame::Metas(int argument) {
  return state_.Each<const phi::MetaTensor*>(
      argument, [&](auto& x) { return &state_.metas.emplace_back(Dense(x)); });
}

const phi::DenseTensor& Frame::Input(int argument) {
  return Dense(state_.First(argument));
}
const paddle::Tensor& Frame::ApiInput(int argument) {
  return state_.First(argument);
}

std::vector<const phi::DenseTensor*> Frame::Inputs(int argument) {
  return state_.Each<const phi::DenseTensor*>(
      argument, [](auto& x) { return &Dense(x); });
}

std::vector<paddle::Tensor> Frame::ApiInputs(int argument) {
  return state_.Each<paddle::Tensor>(argument, [](auto& x) { return x; });
}

#define OPGEN_OPTIONAL(Name, ...)                                     \
  paddle::optional<__VA_ARGS__> Frame::Optional##Name(int argument) { \
    if (!state_.Has(argument)) return paddle::none;                   \
    return Name(argument);                                            \
  }
OPGEN_OPTIONAL(Metas, std::vector<const phi::MetaTensor*>)
OPGEN_OPTIONAL(Input, phi::DenseTensor)
OPGEN_OPTIONAL(Inputs, std::vector<const phi::DenseTensor*>)
OPGEN_OPTIONAL(ApiInput, paddle::Tensor)
OPGEN_OPTIONAL(ApiInputs, std::vector<paddle::Tensor>)

std::vector<phi::MetaTensor*> Frame::MetaOutputs(int output) {
  std::vector<phi::MetaTensor*> items;
  for (size_t i = state_.firsts[output]; i < state_.firsts[output + 1]; ++i) {
    items.push_back(&state_.metas.emplace_back(state_.outputs[i].get()));
  }
  return items;
}

std::vector<phi::DenseTensor*> Frame::Outputs(int output) {
  std::vector<phi::DenseTensor*> items;
  for (size_t i = state_.firsts[output]; i < state_.firsts[output + 1]; ++i) {
    items.push_back(state_.Wanted(i) ? state_.outputs[i].get() : nullptr);
  }
  return items;
}

phi::MetaTensor* Frame::MetaOutput(int output) {
  const size_t i = state_.firsts[output];
  return i < state_.firsts[output + 1]
             ? &state_.metas.emplace_back(state_.outputs[i].get())
             : nullptr;
}

phi::DenseTensor* Frame::Output(int output) {
  const size_t i = state_.firsts[output];
  return i < state_.firsts[output + 1] && state_.Wanted(i)
             ? state_.outputs[i].get()
             : nullptr;
}

void Frame::Return(const paddle::Tensor& result) {
  const size_t i = state_.firsts.at(state_.returned);
  if (i < state_.firsts.at(++state_.returned) && result.defined())
    *state_.outputs[i] = Dense(result);
}

void Frame::Return(const std::vector<paddle::Tensor>& results) {
  for (size_t i = 0; i < results.size(); ++i)
    *state_.outputs.at(state_.firsts.at(state_.returned) + i) =
        Dense(results[i]);
  ++state_.returned;
}

void Frame::Select(const char* kernel,
                   int attribute,
                   int tensor,
                   phi::DataType dtype,
                   const char* source,
                   std::initializer_list<int> inputs) {
  if (tensor >= 0 && !Inputs(tensor).empty())
    dtype = state_.First(tensor).dtype();
  if (attribute >= 0 &&
      Attr<phi::DataType>(attribute) != phi::DataType::UNDEFINED)
    dtype = Attr<phi::DataType>(attribute);
  const phi::Backend backend = phi::TransToPhiBackend(state_.place);
  const auto& factory = phi::KernelFactory::Instance();
  state_.kernel = &factory.SelectKernel(
      kernel, {backend, phi::DataLayout::ALL_LAYOUT, dtype});
  if (!state_.kernel->IsValid()) {
    std::string known;
    for (int number = 1;
         number < static_cast<int>(phi::DataType::NUM_DATA_TYPES);
         ++number) {
      const phi::KernelKey key(backend,
                               phi::DataLayout::ALL_LAYOUT,
                               static_cast<phi::DataType>(number));
      if (factory.SelectKernel(kernel, key).IsValid())
        known +=
            (known.empty() ? "" : ", ") + ToText(static_cast<DType>(number));
    }
    PADDLE_ENFORCE_EQ(
        known.empty(),
        false,
        errors::NotFound(
            "%s: no kernel is loaded for %s; pass that device to opgen.load.",
            state_.layout->name,
            state_.place));
    PADDLE_THROW(
        errors::InvalidType("%s: %s must be one of %s, but received %s.",
                            state_.layout->name,
                            source,
                            known,
                            ToText(FromPhi(dtype))));
  }
  size_t position = 0;
  for (int argument : inputs) {
    if (state_.kernel->InputAt(position++).backend == phi::Backend::ALL_BACKEND)
      continue;
    state_.Each<bool>(argument, [&](paddle::Tensor& x) {
      if (x.initialized() && x.place() != state_.place)
        x = x.copy_to(state_.place, /*blocking=*/true);
      return true;
    });
  }
}

Binding::Binding(const char* name, void (*infer)(Frame*), void (*run)(Frame*))
    : infer(infer), run(run) {
  const std::unique_lock lock(TheRegistry().mutex);
  TheRegistry().bindings[infer ? name : std::string(name) + "/rule"] = this;
}

}  // namespace opgen
