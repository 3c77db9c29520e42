// The functions that Paddle calls for a custom op, and those that Python calls.
#include "opgen/runtime/paddle/call_state.h"
#include "paddle/phi/api/ext/op_meta_info.h"
#include "paddle/phi/backends/context_pool.h"
#include "paddle/phi/core/custom_kernel.h"

namespace opgen {
namespace {

// In `likes`: the gradient of an output that the backward entry does not take.
constexpr int64_t kRefused = -2;

// A static program passes zeros for the gradient of an output that was not
// used.
bool IsUnusedGradient(const Frame::State& state, const paddle::Tensor& x) {
  if (state.values.at(kDtypes).items.empty()) return false;
  if (!x.is_cpu() || x.numel() == 0) return true;
  const char* bytes = static_cast<const char*>(x.data());
  return bytes[0] == 0 &&
         std::memcmp(
             bytes, bytes + 1, x.numel() * phi::SizeOf(x.dtype()) - 1) == 0;
}

// Dygraph passes nothing for the gradient of an output that was not used.
void FillMissing(Frame::State* state) {
  for (size_t i = 0; i < state->inputs.size(); ++i) {
    paddle::Tensor& x = state->inputs[i];
    const bool given = x.defined() && (x.has_allocation() || x.numel() == 0);
    const int64_t like = state->layout->likes.at(i).number.whole;
    if (like == kRefused) {
      PADDLE_ENFORCE_EQ(
          given && !IsUnusedGradient(*state, x),
          false,
          errors::Unimplemented("%s: this op takes no gradient for one of the "
                                "outputs that were used.",
                                state->layout->name));
      continue;
    }
    if (given) continue;
    PADDLE_ENFORCE_GE(
        like,
        0,
        errors::InvalidArgument("%s: an input has no elements yet.",
                                state->layout->name));
    const paddle::Tensor& model = state->inputs.at(like);
    auto zeros = std::make_shared<phi::DenseTensor>();
    void* data = phi::DeviceContextPool::Instance()
                     .Get(phi::CPUPlace())
                     ->Alloc(&zeros->Resize(model.dims()), model.dtype());
    if (data) std::memset(data, 0, zeros->numel() * phi::SizeOf(model.dtype()));
    x = paddle::Tensor(zeros);
  }
}

const std::string& CallOf(const std::vector<paddle::any>& attrs) {
  return paddle::any_cast<const std::string&>(attrs.at(0));
}

void Execute(Frame::State& state) {  // NOLINT
  const Layout& layout = *state.layout;
  if (!layout.refusal.empty())
    PADDLE_THROW(errors::Unimplemented("%s", layout.refusal));
  for (const Value& item : state.values.at(kUnwanted).items) {
    if (state.order > 0 && !item.text.empty())
      PADDLE_THROW(errors::Unimplemented("%s", item.text));
  }
  const auto placed = std::find_if(state.inputs.begin(),
                                   state.inputs.end(),
                                   [](auto& x) { return x.initialized(); });
  const std::string& named = state.values.at(kPlace).text;
  const bool by_name =
      !named.empty() && (state.order == 0 || placed == state.inputs.end());
  state.place = by_name                        ? ParsePlace(named)
                : placed == state.inputs.end() ? phi::CPUPlace()
                                               : placed->place();
  FillMissing(&state);
  state.MakeOutputs();
  Frame frame(&state);
  const bool composite = state.values.at(kMode).number.whole == kComposite;
  (composite ? TheRegistry().bindings.at(layout.name + "/rule")
             : layout.binding)
      ->run(&frame);

  const phi::DeviceContext& device =
      *phi::DeviceContextPool::Instance().Get(state.place);
  for (size_t i = 0; i < state.outputs.size(); ++i) {
    phi::DenseTensor* output = state.outputs[i].get();
    if (!output->has_allocation()) {
      // An unwanted gradient keeps its shape, for the zeros of a second
      // derivative.
      const bool absent = output->dtype() == phi::DataType::UNDEFINED ||
                          output->numel() < 0 ||
                          (state.Wanted(i) && output->numel() > 0);
      if (absent) output->Resize(common::make_ddim(kAbsent));
      device.Alloc(output, absent ? phi::DataType::FLOAT32 : output->dtype());
    }
  }
}

// Paddle records nothing for a second derivative, so it would take a third for
// zero. Python gets the chance to tie the results to a node that refuses.
void (*after_second_derivative)(const char* op,
                                paddle::Tensor** tensors,
                                int inputs,
                                int outputs) = nullptr;

// Dygraph saves `inputs` for it, and gives each an edge.
void PrepareSecondDerivative(const Frame::State& state,
                             std::vector<paddle::Tensor>* inputs) {
  Registry& registry = TheRegistry();
  const std::shared_lock lock(registry.mutex);
  const auto second = registry.layouts.find({state.values.at(kName).text, 2});
  if (second == registry.layouts.end()) return;
  std::vector<bool> linked(inputs->size());
  for (const Value& input : second->second.dtypes)
    linked.at(input.number.whole) = true;
  for (size_t i = 0; i < inputs->size(); ++i) {
    paddle::Tensor& x = (*inputs)[i];
    if (!x.has_allocation() && state.inputs[i].defined())
      x = state.inputs[i];  // zeros that stood in
    // A node that waits on an edge without a gradient is never run.
    if (!linked[i]) x.set_autograd_meta(nullptr);
  }
}

template <int kOrder>
void RunKernel(paddle::CustomOpKernelContext* context) {
  Frame::State state(CallOf(context->Attrs()), kOrder, true);
  state.inputs = *context->AllMutableInput();
  Execute(state);
  for (size_t i = 0; i < state.outputs.size(); ++i) {
    // A static program's later ops hold the tensor that is there already.
    paddle::Tensor* output = context->MutableOutputAt(i);
    if (kOrder == 2 && state.outputs[i]->dims().size() == Count(kAbsent) &&
        state.outputs[i]->numel() == 0)
      continue;
    if (output->defined()) {
      Dense(*output) = *state.outputs[i];
    } else {
      output->set_impl(state.outputs[i]);
    }
  }
  if (kOrder == 1) PrepareSecondDerivative(state, context->AllMutableInput());
  if (kOrder < 2 || !after_second_derivative ||
      !state.values.at(kDtypes).items.empty())
    return;
  std::vector<paddle::Tensor*> tensors;
  for (paddle::Tensor& x : *context->AllMutableInput()) tensors.push_back(&x);
  for (paddle::Tensor& x : *context->AllMutableOutput()) tensors.push_back(&x);
  after_second_derivative(state.values.at(kName).text.c_str(),
                          tensors.data(),
                          state.inputs.size(),
                          state.outputs.size());
}

// Python fetches the message of an exception that must not pass through C.
thread_local std::string last_error;

template <typename Action>
bool Attempt(Action action) {
  last_error.clear();
  try {
    action();
    return true;
  } catch (const common::enforce::EnforceNotMet& error) {
    last_error = std::to_string(static_cast<int>(error.code())) + " " +
                 error.simple_error_str();
  } catch (const std::bad_alloc&) {
    last_error = "5 out of memory";
  } catch (const std::exception& error) {
    last_error = std::string("0 ") + error.what();
  }
  return false;
}

// Paddle asks for the shapes and then for the dtypes, but InferMeta gives both.
// An exception here would end the process.
thread_local std::vector<phi::DataType> inferred_dtypes;

template <int kOrder>
std::vector<std::vector<int64_t>> InferShapes(
    const std::vector<std::vector<int64_t>>& shapes,
    const std::vector<std::vector<std::vector<int64_t>>>&,
    const std::vector<paddle::any>& attrs) {
  Frame::State state(CallOf(attrs), kOrder, false);
  const std::vector<Value>& dtypes = state.values.at(kDtypes).items;
  const auto dtype = [&](int64_t input) {
    return 0 <= input && input < Count(dtypes)
               ? static_cast<phi::DataType>(dtypes[input].number.whole)
               : phi::DataType::FLOAT32;
  };
  state.values[kMode].number = 0;
  state.MakeOutputs();
  Attempt([&] {
    for (size_t i = 0; i < shapes.size(); ++i) {
      const phi::DenseTensorMeta meta(dtype(kOrder == 0 ? i : -1),
                                      common::make_ddim(shapes[i]));
      state.inputs.emplace_back(std::make_shared<phi::DenseTensor>(
          std::shared_ptr<phi::Allocation>(), meta));
    }
    Frame frame(&state);
    // A gradient has the shape of what it belongs to, if that is at hand.
    const bool shared =
        kOrder > 0 && std::all_of(state.layout->shared.begin(),
                                  state.layout->shared.end(),
                                  [](auto& v) { return v.number.whole >= 0; });
    for (size_t i = 0; shared && i < state.outputs.size(); ++i)
      *state.outputs[i] =
          Dense(state.inputs.at(state.layout->shared[i].number.whole));
    if (!shared && state.layout->binding) state.layout->binding->infer(&frame);
  });
  std::vector<std::vector<int64_t>> result;
  inferred_dtypes.clear();
  for (size_t i = 0; i < state.outputs.size(); ++i) {
    const phi::DenseTensor& output = *state.outputs[i];
    const bool absent = output.dtype() == phi::DataType::UNDEFINED;
    result.push_back(absent ? kAbsent : common::vectorize(output.dims()));
    inferred_dtypes.push_back(
        kOrder > 0 ? dtype(state.layout->dtypes.at(i).number.whole)
        : absent   ? phi::DataType::FLOAT32
                   : output.dtype());
  }
  return result;
}

std::vector<phi::DataType> InferDtypes(
    const std::vector<phi::DataType>&,
    const std::vector<std::vector<phi::DataType>>&,
    const std::vector<paddle::any>&) {
  return inferred_dtypes;
}

std::vector<std::string> Texts(const Value& list) {
  std::vector<std::string> texts;
  for (const Value& item : list.items) texts.push_back(item.text);
  return texts;
}

}  // namespace
}  // namespace opgen

extern "C" {

// Declares one order of a custom op. The fields are those of a Layout.
OPGEN_API void opgen_declare(const char* description, size_t size) {
  using namespace opgen;  // NOLINT
  const std::vector<Value> v = ParseAll({description, size});
  const int order = v[1].number.whole;
  Registry& registry = TheRegistry();
  const std::unique_lock lock(registry.mutex);
  Layout& layout = registry.layouts[{v[0].text, order}];
  layout = {v[2].text,
            v[3].text,
            v[6].items,
            v[7].items,
            v[8].items,
            v[9].items,
            v[10].items};
  layout.binding = registry.bindings[layout.name];
  paddle::OpMetaInfoBuilder(std::string(v[0].text), order)
      .Inputs(Texts(v[4]))
      .Outputs(Texts(v[5]))
      .Attrs({"call: std::string"})
      .SetKernelFn(order == 0   ? RunKernel<0>
                   : order == 1 ? RunKernel<1>
                                : RunKernel<2>)
      .SetInferShapeFn(order == 0   ? InferShapes<0>
                       : order == 1 ? InferShapes<1>
                                    : InferShapes<2>)
      .SetInferDtypeFn(InferDtypes);
}

// The error of this thread's last shape inference or direct call: Paddle's
// code, a space and the message. Empty if there was none.
OPGEN_API const char* opgen_last_error() { return opgen::last_error.c_str(); }

// Runs an op that autograd need not see, without the cost of a custom op.
// `objects` are Python's, its inputs and then its outputs. Each holds a tensor
// after its header.
OPGEN_API bool opgen_call(
    const char* call, int size, char* const* objects, int inputs, int header) {
  const auto tensor = [=](size_t i) {
    return reinterpret_cast<paddle::Tensor*>(objects[i] + header);
  };
  return opgen::Attempt([&] {
    opgen::Frame::State state(std::string_view(call, size), 0, true);
    state.inputs.reserve(inputs);
    for (int i = 0; i < inputs; ++i)
      state.inputs.emplace_back(tensor(i)->impl());
    opgen::Execute(state);
    for (size_t i = 0; i < state.outputs.size(); ++i)
      tensor(inputs + i)->set_impl(state.outputs[i]);
  });
}

OPGEN_API void opgen_assign(paddle::Tensor* to, const paddle::Tensor* from) {
  *to = *from;
}

OPGEN_API void opgen_after_second_derivative(
    void (*function)(const char*, paddle::Tensor**, int, int)) {
  opgen::after_second_derivative = function;
}

// The two halves of Paddle's own loading, whose functions Python looks up. The
// first makes all ops known to static programs, and the second one to dygraph.
using OpMap = std::unordered_map<std::string, std::vector<paddle::OpMetaInfo>>;

OPGEN_API bool opgen_register(
    OpMap (*register_all)(const paddle::OpMetaInfoMap&, void*)) {
  return opgen::Attempt(
      [&] { register_all(paddle::OpMetaInfoMap::Instance(), nullptr); });
}

OPGEN_API void opgen_expose(const char* name,
                            void* (*controller)(),
                            void (*merge)(void*, const OpMap&)) {
  merge(controller(), {{name, paddle::OpMetaInfoMap::Instance()[name]}});
}

// Commits the kernels that PD_REGISTER_PLUGIN_KERNEL has queued.
OPGEN_API void opgen_register_plugin_kernels() {
  auto& queue = phi::CustomKernelMap::Instance();
  if (!queue.Kernels().empty()) queue.RegisterCustomKernels();
}

}  // extern "C"
