// What opgen.build.replace needs of Paddle's op descriptions and kernels.
#include <dlfcn.h>

#include <algorithm>
#include <string>

#include "paddle/fluid/pir/dialect/operator/interface/op_yaml_info.h"
#include "paddle/phi/core/kernel_factory.h"

namespace {

bool SameParameters(const phi::KernelArgsDef& a, const phi::KernelArgsDef& b) {
  const auto same = [](const auto& p, const auto& q) {
    return std::equal(p.begin(),
                      p.end(),
                      q.begin(),
                      q.end(),
                      [](const auto& x, const auto& y) {
                        return x.type_index == y.type_index;
                      });
  };
  return same(a.input_defs(), b.input_defs()) &&
         same(a.attribute_defs(), b.attribute_defs()) &&
         same(a.output_defs(), b.output_defs());
}

bool IsFloat(phi::DataType dtype) {
  return dtype == phi::DataType::FLOAT16 || dtype == phi::DataType::BFLOAT16 ||
         dtype == phi::DataType::FLOAT32 || dtype == phi::DataType::FLOAT64;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Takes an op's GetOpInfo. Gives a line for each fact: its kind and a name.
const char* opgen_describe(OpInfoTuple (*get_op_info)()) {
  thread_local std::string text;
  text.clear();
  const auto add = [](const char* kind, const std::string& name) {
    text += std::string(kind) + " " + name + "\n";
  };
  const auto [inputs, attributes, outputs, runtime, name] = get_op_info();
  add("kernel", runtime.kernel_func);
  for (const std::string& param : runtime.kernel_param) add("param", param);
  for (const auto& input : inputs) {
    if (input.no_need_buffer) add("unread", input.name);
  }
  for (const auto& output : outputs) {
    add("output", output.name);
    if (output.intermediate) add("intermediate", output.name);
  }
  for (const auto& pair : runtime.inplace) add("aliased", pair.first);
  for (const auto& pair : runtime.view) add("aliased", pair.first);
  return text.c_str();
}

// A line for each float kernel of this name on the CPU: the file that holds it.
const char* opgen_libraries(const char* name) {
  thread_local std::string text;
  text.clear();
  for (const auto& [key, kernel] :
       phi::KernelFactory::Instance().SelectKernelMap(name)) {
    Dl_info info;
    if (key.backend() == phi::Backend::CPU &&
        key.layout() == phi::DataLayout::ALL_LAYOUT && IsFloat(key.dtype()) &&
        dladdr(kernel.GetVariadicKernelFn<void*>(), &info))
      text += std::string(info.dli_fname) + "\n";
  }
  return text.c_str();
}

// How many of our kernels of this name have the parameter types of Paddle's
// own, or -1 if any has not. With `commit`, they take its place.
int opgen_replace(const char* name, bool floats_only, bool commit) {
  auto& kernels = phi::KernelFactory::Instance().kernels();
  const auto ours = kernels.find(std::string("opgen_") + name),
             theirs = kernels.find(name);
  if (ours == kernels.end() || theirs == kernels.end()) return 0;
  int count = 0;
  for (const auto& [key, kernel] : ours->second) {
    if (floats_only && !IsFloat(key.dtype())) continue;
    const auto model = std::find_if(
        theirs->second.begin(),
        theirs->second.end(),
        [backend = key.backend()](const auto& entry) {
          return entry.first.backend() == backend &&
                 entry.first.layout() == phi::DataLayout::ALL_LAYOUT;
        });
    if (model == theirs->second.end()) continue;
    if (!SameParameters(kernel.args_def(), model->second.args_def())) return -1;
    if (commit) theirs->second[key] = kernel;
    ++count;
  }
  return count;
}

}  // extern "C"
#pragma GCC visibility pop
