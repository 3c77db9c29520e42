// What a kernel core sees of its caller: strided tensors, and one call's memory
// and random numbers. No framework's header is involved.
#pragma once

#include "opgen/runtime/meta.h"

namespace opgen {

// A view that owns nothing. An absent one is an optional input that was not
// given, or an output that is not wanted.
struct Tensor {
  char* data = nullptr;
  DType dtype = DType::kUndefined;
  bool present = false;
  Ints shape;
  Ints strides;  // in elements
};

// A list of tensors that belongs to the caller.
struct Tensors {
  const Tensor* items = nullptr;
  int64_t size = 0;
  bool present = false;

  OPGEN_API const Tensor& operator[](int64_t index) const;
};

struct RandomKey {
  int64_t seed = 0;
  int64_t offset = 0;
};

// One call of an op. Each binding says here how its framework does things.
class OPGEN_API Call {
 public:
  // The tensor to write for an output, or for an item of a list output.
  virtual Tensor Output(int index,
                        const Ints& shape,
                        DType dtype,
                        int64_t item = 0) = 0;
  // Says how many tensors a list output has, before any is asked for.
  virtual void SetOutputCount(int index, int64_t count) = 0;
  // Device memory that lasts until the call's work is done.
  virtual void* Scratch(size_t bytes) = 0;
  virtual int Threads() { return 1; }
  // Runs `work` on a team of at most that many threads, and waits for it.
  using Work = void (*)(void* data, int own, int team);
  virtual void RunOnThreads(int threads, Work work, void* data);
  virtual void* Stream() { return nullptr; }

  // Advances the framework's generator, once, and only if this is called.
  const RandomKey& Key(int64_t streams) {
    if (!drawn_) key_ = NextKey(streams);
    drawn_ = true;
    return key_;
  }

 protected:
  ~Call() = default;
  virtual RandomKey NextKey(int64_t streams) = 0;

 private:
  RandomKey key_;
  bool drawn_ = false;
};

OPGEN_API Tensor Contiguous(void* data, const Ints& shape, DType dtype);
// The bytes that such a tensor takes. Refuses a shape that is too large.
OPGEN_API size_t BytesOf(const Ints& shape, DType dtype);
OPGEN_API Tensor Temporary(Call* call, const Ints& shape, DType dtype);
OPGEN_API bool IsContiguous(const Tensor& x);

OPGEN_API Tensor Transpose(const Tensor& x, const Ints& order);
OPGEN_API Tensor
Slice(const Tensor& x, int64_t axis, int64_t start, int64_t stop, int64_t step);

// Each device has its own copy, which converts between dtypes too.
using CopyFunction = void (*)(Call*, const Tensor& from, const Tensor& to);

// Copies only where the strides allow no view.
OPGEN_API Tensor Reshape(Call* call,
                         const Tensor& x,
                         const Ints& shape,
                         CopyFunction copy);

// An output that may share memory with inputs. It is written directly where
// that changes no element which is still to be read, and else through a
// temporary.
class OPGEN_API InPlace {
 public:
  // The outputs that a core can write where they are. It may write through a
  // reshaped view, or read a list, which is not checked for overlap.
  enum Directly { kAny, kContiguous, kNone };

  // `paired` inputs are read element for element, before the output is
  // written.
  InPlace(Call* call,
          const Tensor& output,
          std::initializer_list<const Tensor*> paired,
          std::initializer_list<const Tensor*> others,
          Directly directly = kAny);
  const Tensor& tensor() const { return staged_.present ? staged_ : output_; }
  void Finish(Call* call, CopyFunction copy) const;

 private:
  Tensor output_, staged_;
};

}  // namespace opgen
