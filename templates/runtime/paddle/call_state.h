// One call of a custom op: its decoded attributes, its tensors and its layout.
#pragma once

#include <charconv>
#include <deque>
#include <map>
#include <mutex>
#include <shared_mutex>

#include "opgen/runtime/paddle/binding.h"

namespace opgen {

namespace errors = common::errors;

// How a custom op's flat tensors make up an entry's arguments and outputs.
struct Layout {
  std::string name;
  std::string refusal;      // set where this order of derivative does not exist
  std::vector<Value> args;  // a tensor: [first, count], or [] if absent; an
                            // attribute: its number
  std::vector<Value> counts;  // of each output
  std::vector<Value>
      likes;  // for each flat input: one with the shape of its zeros, or -1
  std::vector<Value> dtypes;  // for each flat output of a gradient: the
                              // forward's input that it belongs to
  std::vector<Value> shared;  // for each flat output: the flat input that it
                              // overwrites in place, or -1
  const Binding* binding = nullptr;
};

struct Registry {
  std::shared_mutex mutex;
  std::map<std::string, const Binding*> bindings;
  std::map<std::pair<std::string, int>, Layout> layouts;
};

inline Registry& TheRegistry() {
  static Registry* registry = new Registry;
  return *registry;
}

// `i12 `, `f0.5 `, `s5 hello` or `l2 ` and two more values.
inline Value Parse(std::string_view* text, int depth = 0) {
  Value value;
  const size_t space = text->find(' ');
  PADDLE_ENFORCE_EQ(
      space != text->npos && depth < 8,
      true,
      errors::InvalidArgument("An opgen op's attributes are damaged."));
  const char kind = text->front();
  if (kind == 'f') {
    value.number.is_int = false;
    std::from_chars(text->data() + 1, text->data() + space, value.number.real);
  } else {
    int64_t whole = 0;
    std::from_chars(text->data() + 1, text->data() + space, whole);
    value.number = whole;
  }
  text->remove_prefix(space + 1);
  if (kind == 's') {
    value.text = text->substr(0, value.number.whole);
    text->remove_prefix(value.text.size());
  }
  for (int64_t i = 0; kind == 'l' && i < value.number.whole; ++i)
    value.items.push_back(Parse(text, depth + 1));
  return value;
}

inline std::vector<Value> ParseAll(std::string_view text) {
  std::vector<Value> values;
  values.reserve(12);
  while (!text.empty()) values.push_back(Parse(&text));
  return values;
}

// What every call sends ahead of the op's own attributes. kUnwanted lists the
// inputs that need no gradient, or has the message with which to refuse one.
enum Header { kName, kMode, kPlace, kUnwanted, kDtypes, kAttributes };
enum Mode { kPlain, kInPlace, kComposite };

// An absent output is a tensor of this shape, since a custom op must give one.
inline const std::vector<int64_t> kAbsent(7, 0);

inline phi::DenseTensor& Dense(const paddle::Tensor& x) {
  PADDLE_ENFORCE_EQ(
      x.is_dense_tensor(),
      true,
      errors::InvalidType("opgen's kernels take dense tensors alone."));
  return *static_cast<phi::DenseTensor*>(x.impl().get());
}

inline phi::Place ParsePlace(const std::string& text) {
  const size_t colon = text.rfind(':');
  const std::string kind = text.substr(0, colon);
  const int device =
      colon == text.npos ? 0 : std::atoi(text.c_str() + colon + 1);
  if (kind == "cpu") return phi::CPUPlace();
  if (kind == "gpu") return phi::GPUPlace(device);
  if (kind == "xpu") return phi::XPUPlace(device);
  return phi::CustomPlace(kind, device);
}

struct Frame::State {
  State(std::string_view call, int order, bool running)
      : values(ParseAll(call)), order(order), running(running) {
    Registry& registry = TheRegistry();
    const std::shared_lock lock(registry.mutex);
    layout = &registry.layouts.at({values.at(kName).text, order});
  }

  void MakeOutputs() {
    const bool in_place =
        order == 0 && values.at(kMode).number.whole == kInPlace;
    for (const Value& count : layout->counts) {
      firsts.push_back(outputs.size());
      for (int64_t i = 0; i < count.number.whole; ++i) {
        const int64_t shared =
            in_place ? layout->shared.at(outputs.size()).number.whole : -1;
        outputs.push_back(shared < 0 ? std::make_shared<phi::DenseTensor>()
                                     : std::make_shared<phi::DenseTensor>(
                                           Dense(inputs.at(shared))));
        if (shared < 0) outputs.back()->set_type(phi::DataType::UNDEFINED);
      }
    }
    firsts.push_back(outputs.size());
  }

  template <typename Item, typename Make>
  std::vector<Item> Each(int argument, Make make) {
    std::vector<Item> items;
    const std::vector<Value>& range = layout->args.at(argument).items;
    for (int64_t i = 0; !range.empty() && i < range[1].number.whole; ++i)
      items.push_back(make(inputs.at(range[0].number.whole + i)));
    return items;
  }

  bool Has(int argument) const {
    const std::vector<Value>& range = layout->args.at(argument).items;
    if (range.empty()) return false;
    if (order == 0 || range[1].number.whole != 1) return true;
    // A gradient is handed what stood in for an absent output.
    return inputs.at(range[0].number.whole).dims() !=
           common::make_ddim(kAbsent);
  }
  paddle::Tensor& First(int argument) {
    return inputs.at(layout->args.at(argument).items.at(0).number.whole);
  }

  bool Wanted(size_t output) const {
    if (order != 1) return true;
    for (const Value& input : values.at(kUnwanted).items) {
      if (input.number.whole == layout->dtypes.at(output).number.whole)
        return false;
    }
    return true;
  }

  std::vector<Value> values;
  int order;
  bool running;
  const Layout* layout;
  std::vector<paddle::Tensor> inputs;
  std::vector<std::shared_ptr<phi::DenseTensor>> outputs;
  std::vector<size_t> firsts;
  std::deque<phi::MetaTensor> metas;
  phi::Place place;
  const phi::Kernel* kernel = nullptr;
  size_t returned = 0;
};

}  // namespace opgen
