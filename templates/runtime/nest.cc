#include "opgen/runtime/nest.h"

namespace opgen {
namespace {

void Reverse(const Ints& shape, Extents* extents) {
  if (shape.size() > kMaxRank) {
    Fail(ErrorKind::kInvalidArgument,
         "the shape %s has more than 9 axes.",
         shape);
  }
  for (int64_t& extent : extents->of) extent = 1;
  for (int d = 0; d < shape.size(); ++d)
    extents->of[d] = shape[shape.size() - 1 - d];
}

}  // namespace

void Binder::Read(int slot, const Tensor& x) {
  Operand& operand = operands[slot];
  operand.bound = x.present;
  operand.internal = false;
  operand.dtype = x.dtype;
  operand.rank = x.shape.size();
  operand.data = x.data;
  Reverse(x.shape, &operand.shape);
  for (int64_t& stride : operand.strides) stride = 0;
  for (int d = 0; d < operand.rank; ++d) {
    if (operand.shape[d] != 1)
      operand.strides[d] = x.strides[operand.rank - 1 - d];
  }
}

void Binder::ReadIndex(int slot, const Ints& shape) {
  Operand& operand = operands[slot];
  operand.bound = true;
  operand.internal = false;
  operand.dtype = DType::kInt64;
  operand.rank = shape.size();
  operand.data = nullptr;
  Reverse(shape, &operand.shape);
  int64_t stride = 1;
  for (int d = 0; d < kMaxRank; ++d) {
    operand.strides[d] = operand.shape[d] == 1 ? 0 : stride;
    stride *= operand.shape[d];
  }
}

void Binder::ReadTable(int slot, const Tensor& x, int64_t axis) {
  Tensor first = x;
  first.shape = WithItem(x.shape, axis, 1);
  Read(slot, first);
  operands[slot].table_stride = At(x.strides, axis);
  operands[slot].table_extent = At(x.shape, axis);
}

void Binder::Write(int slot, const Tensor& x) {
  Read(slot, x);
  operands[slot].domain = operands[slot].shape;
}

void Binder::Write(int slot, const Tensor& x, const Ints& domain) {
  Read(slot, x);
  Reverse(domain, &operands[slot].domain);
}

void Binder::Hold(int slot, const Ints& shape) {
  ReadIndex(slot, shape);
  operands[slot].internal = true;
  operands[slot].domain = operands[slot].shape;
}

void Binder::Hold(int slot, const Ints& shape, const Ints& domain) {
  Hold(slot, shape);
  Reverse(domain, &operands[slot].domain);
}

void Binder::Set(int scalar, Number value) {
  const float narrow = value.is_int ? static_cast<float>(value.whole)
                                    : static_cast<float>(value.real);
  scalars[scalar] = {value.real, ToInt(value), narrow, value.real != 0};
}

int Binder::PlanSteps(const NestInfo& info) {
  // A slot comes after those that it reads, so one pass from the end finds all
  // that is needed. Until the steps are known, last_read only says whether.
  for (int s = 0; s < info.slot_count; ++s)
    operands[s].step = operands[s].last_read = -1;
  for (int s = info.slot_count - 1; s >= 0; --s) {
    Operand& operand = operands[s];
    const SlotInfo& slot = info.slots[s];
    const bool written = slot.role >= Role::kStore;
    if (!operand.bound) continue;
    operand.bound = operand.last_read >= 0 || (written && !operand.internal);
    if (!operand.bound) continue;
    if (operand.internal) operand.dtype = slot.registers;
    if (slot.storage == DType::kUndefined ? SizeOf(operand.dtype) == 0
                                          : operand.dtype != slot.storage) {
      Fail(ErrorKind::kInvalidType,
           "a tensor of dtype %s does not suit this kernel.",
           operand.dtype);
    }
    if (written && !Reaches(operand, operand.domain)) {
      Fail(ErrorKind::kInvalidArgument,
           "the shapes of the tensors do not agree.");
    }
    operand.last_read = -1;
    for (const int* read = slot.reads; *read >= 0; ++read)
      operands[*read].last_read = 0;
  }

  int count = 0;
  for (int loop = 0; loop < info.loop_count; ++loop) {
    const int first = count;
    // A kept slot joins a step, but is no reason for one.
    for (const bool kept : {false, true}) {
      for (const int* sink = info.sinks[loop]; *sink >= 0; ++sink) {
        Operand& operand = operands[*sink];
        if (!operand.bound || (info.slots[*sink].role == Role::kKeep) != kept)
          continue;
        int step = first;
        while (step < count && !(*steps[step].domain == operand.domain)) ++step;
        operand.bound = step < count || !kept;
        if (!operand.bound) continue;
        if (step == count) steps[count++] = {loop, &operand.domain};
        operand.step = step;
        for (const int* read = info.slots[*sink].reads; *read >= 0; ++read) {
          operands[*read].last_read = Larger(operands[*read].last_read, step);
        }
      }
    }
  }
  return count;
}

}  // namespace opgen
