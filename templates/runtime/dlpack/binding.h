// Makes kernel cores callable through apache-tvm-ffi, on any DLPack tensors.
//
// A function takes its flags, the op's arguments, a function that gives a
// random key if the op draws, and last a tensor that says which framework,
// device and stream to use if no argument does. It returns its first output;
// opgen_next gives the others.
#pragma once

#include <vector>

#include "opgen/runtime/cpu/memory.h"
#include "opgen/runtime/tensor.h"

#if defined(OPGEN_GPU)
#define OPGEN_DEVICE gpu
#else
#define OPGEN_DEVICE cpu
#endif

namespace opgen::dlpack {

class OPGEN_API Frame final : public Call {
 public:
  // The flags. Output n is not wanted if bit kUnwanted + n is set.
  static constexpr int kUint16IsBfloat16 = 1, kInPlace = 2, kUnwanted = 2;

  using Body = void (*)(Frame&);
  static int Invoke(const char* op,
                    int outputs,
                    Body body,
                    const void* args,
                    int count,
                    void* result);

  // Each reads the next argument.
  Tensor Input(const char* name, bool optional = false);
  Tensors Inputs(const char* name, bool optional = false);
  template <typename T>
  T Attr(const char* name);

  // Refuses a dtype that the op has no kernel for.
  void Require(DType dtype,
               const char* source,
               std::initializer_list<DType> known) const;
  // Says that an output overwrites an input, if the call is in place.
  void Overwrite(int output, const Tensor& input);

  Tensor Output(int index,
                const Ints& shape,
                DType dtype,
                int64_t item) override;
  void SetOutputCount(int index, int64_t count) override;
  void* Scratch(size_t bytes) override;
  int Threads() override;
  void* Stream() override;

 private:
  Frame(const char* op, int outputs, const void* args, int count);
  ~Frame();
  RandomKey NextKey(int64_t streams) override;
  const void* Next(const char* name);
  Tensor View(const void* value, const char* name);
  [[noreturn]] void Refuse(const char* name, const char* wanted) const;

  const char* op_;
  const void* args_;
  int count_, position_ = 1;
  int64_t flags_;
  int device_type_ = 0, device_id_ = 0;
  List<const Tensor*> overwritten_;
  std::vector<std::vector<Tensor>> lists_;
  std::vector<void*> temporaries_;
  cpu::Arena arena_;
};

}  // namespace opgen::dlpack

#define OPGEN_DLPACK_FUNCTION(name, outputs)                  \
  static void Call_##name(opgen::dlpack::Frame& frame);       \
  extern "C" OPGEN_API int __tvm_ffi_##name(                  \
      void*, const void* args, int32_t count, void* result) { \
    return opgen::dlpack::Frame::Invoke(                      \
        #name, outputs, Call_##name, args, count, result);    \
  }                                                           \
  static void Call_##name(opgen::dlpack::Frame& frame)
