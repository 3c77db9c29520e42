// Plans and launches a nest on a GPU.
//
// Steps share a launch if they reduce the same axes, and all that a team needs
// of those axes fits in its registers or shared memory. Any other step has a
// launch of its own, and may cut the axes that it reduces into parts, which
// CombineParts then joins. Nothing is added atomically, so results repeat.
#include <algorithm>

#include "opgen/runtime/gpu/launch.h"

namespace opgen::gpu {
namespace {

constexpr int64_t kLongestChain = 256;  // of cells in one sum across them

Axes Differing(const Extents& a, const Extents& b) {
  Axes axes = 0;
  for (int d = 0; d < kMaxRank; ++d) axes |= Axes{a[d] != b[d]} << d;
  return axes;
}

Axes ReducedBy(const Operand& sink) {
  return Differing(sink.shape, sink.domain);
}

void GiveMemory(Call* call, Operand* operand) {
  operand->data = static_cast<char*>(
      call->Scratch(operand->shape.Count() * SizeOf(operand->dtype)));
}

}  // namespace

// Finds the index space, and the slots that are written and read in it.
bool Launch::Survey(bool keeps) {
  space_ = *steps_[first_].domain;
  for (int step = first_; step < end_; ++step) {
    const Extents& domain = *steps_[step].domain;
    if (domain.Count() == 0) return false;
    if (domain.Count() > space_.Count()) space_ = domain;
  }
  axes_ = Differing(space_, {{1, 1, 1, 1, 1, 1, 1, 1, 1}});
  std::fill(slots_.begin(), slots_.end(), SlotPlan{});
  for (int s = info_.slot_count - 1; s >= 0; --s) {
    const Operand& operand = operands_[s];
    SlotPlan& slot = slots_[s];
    const bool here =
        operand.bound && first_ <= operand.step && operand.step < end_;
    if (info_.slots[s].role == Role::kKeep) {
      slot.written = slot.read = slot.read && here && keeps;
    } else {
      slot.written =
          here && (only_ == kAllSinks || only_ == ReducedBy(operand));
    }
    if (!slot.written) continue;
    if (slot.read && operand.dtype != info_.slots[s].registers) return false;
    for (const int* read = info_.slots[s].reads; *read >= 0; ++read) {
      slots_[*read].read |=
          operands_[*read].bound && Reaches(operands_[*read], operand.domain);
    }
  }
  return ChooseWholeAxes();
}

// Settles which axes a cell spans, and with that how each slot is used.
bool Launch::ChooseWholeAxes() {
  Axes needed = 0, offered = 0;
  const Axes innermost = axes_ & -axes_;
  for (int s = 0; s < info_.slot_count; ++s) {
    if (!slots_[s].written) continue;
    const Operand& operand = operands_[s];
    const Axes reduced = ReducedBy(operand);
    needed |=
        Differing(operand.domain, space_) | (slots_[s].read ? reduced : 0);
    if (offered == 0 || (reduced & innermost && !(offered & innermost)))
      offered = reduced;
  }
  whole_ = needed ? needed : offered;
  fused_ = end_ - first_ > 1;
  for (int s = 0; s < info_.slot_count; ++s) {
    SlotPlan& slot = slots_[s];
    const SlotInfo& info = info_.slots[s];
    const Operand& operand = operands_[s];
    const bool addressed =
        info.role == Role::kIndex || info.role == Role::kTable;
    slot.use = slot.read && !addressed ? Use::kFetch : Use::kNone;
    if (slot.written) {
      const Axes reduced = ReducedBy(operand);
      const Axes lacking = Differing(operand.domain, space_);
      if (lacking != 0 && (lacking != whole_ || reduced != 0)) return false;
      if (!Reaches(operand, space_)) return false;
      slot.use = reduced == 0        ? Use::kValue
                 : reduced == whole_ ? Use::kTotal
                                     : Use::kAcross;
      // The gradient of a norm's weight sums the rows that the rest works on.
      if (slot.use == Use::kAcross &&
          (reduced != (axes_ & ~whole_) || !(whole_ & innermost) || slot.read ||
           info.op != Combine::kSum || !IsFloat(info.registers))) {
        return false;
      }
      fused_ |= slot.use == Use::kAcross;
    }
    slot.in_shared =
        slot.use != Use::kNone && (slot.use != Use::kValue || slot.read);
  }
  return true;
}

// Drops axes of extent 1, merges neighbours that every slot walks as one, and
// puts second the axis that tiles should span.
void Launch::MergeAxes() {
  rank_ = 0;
  for (int d = 0; d < kMaxRank; ++d) {
    if (space_[d] == 1) continue;
    const int last = rank_ - 1;
    bool merges = rank_ > 0 && IsWhole(last) == (whole_ >> d & 1);
    for (int s = 0; merges && s < info_.slot_count; ++s) {
      const int64_t* strides = operands_[s].strides;
      merges =
          !IsUsed(s) || strides[d] == strides[source_[last]] * extents_[last];
    }
    if (merges) {
      extents_[last] *= space_[d];
    } else {
      source_[rank_] = d, extents_[rank_++] = space_[d];
    }
  }
  for (; rank_ < 2; ++rank_) source_[rank_] = kMaxRank, extents_[rank_] = 1;
  for (int axis = 2; axis < rank_; ++axis) {
    if (IsWhole(axis) && (!IsWhole(1) || extents_[axis] > extents_[1])) {
      std::swap(source_[1], source_[axis]);
      std::swap(extents_[1], extents_[axis]);
    }
  }
  for (int s = 0; s < info_.slot_count; ++s) {
    for (int axis = 0; IsUsed(s) && axis < rank_; ++axis) {
      slots_[s].strides[axis] =
          extents_[axis] > 1 ? operands_[s].strides[source_[axis]] : 0;
    }
  }
}

// Whether one thread writes, in place, an input that all of its team reads.
bool Launch::OverwritesSharedInput() const {
  for (int s = 0; s < info_.slot_count; ++s) {
    const Operand& sink = operands_[s];
    if (!slots_[s].written || sink.internal || sink.domain == space_) continue;
    for (int other = 0; other < info_.slot_count; ++other) {
      if (slots_[other].read && !slots_[other].written &&
          operands_[other].data == sink.data)
        return true;
    }
  }
  return false;
}

void Launch::FillGrid() {
  grid_.cells = 1;
  for (int axis = 0; axis < rank_; ++axis) {
    const uint64_t count = axis == 0   ? Ceil(Vectors(), width_)
                           : axis == 1 ? Ceil(extents_[1], height_)
                                       : extents_[axis];
    grid_.counts[axis] = DivisorOf(count);
    grid_.cells *= count;
  }
  grid_.columns = extents_[0], grid_.rows = extents_[1];
  grid_.width = DivisorOf<uint32_t>(width_);
  grid_.rank = rank_, grid_.height = height_;
  grid_.team_shift = CeilLog2(team_);
  grid_.peers = (team_ - 1) & (InColumns() ? -width_ : -1);
  grid_.step_count = end_ - first_;
  grid_.sums_across = false;
  for (int step = first_; step < end_; ++step) {
    launcher_.steps[step - first_] = {static_cast<int16_t>(steps_[step].loop),
                                      !(*steps_[step].domain == space_)};
  }
  for (int s = 0; s < info_.slot_count; ++s) {
    grid_.sums_across |= slots_[s].use == Use::kAcross;
  }
  grid_.fenced = OverwritesSharedInput();
}

// Gives a slot its global memory, and its strides there.
void Launch::FillView(int s, int64_t teams) {
  Operand& operand = operands_[s];
  SlotPlan& slot = slots_[s];
  const SlotInfo& info = info_.slots[s];
  View& view = views_[s];
  if (slot.written && operand.internal && info.role != Role::kKeep &&
      operand.last_read >= end_) {
    GiveMemory(call_, &operand);
  }
  view.data = operand.data, view.dtype = operand.dtype, view.use = slot.use;
  if (slot.written) view.writer = operand.step - first_;
  const int64_t tile[] = {width_ * launcher_.lanes, height_};
  int64_t parts = slot.use == Use::kAcross ? teams : 1;
  for (int axis = 0; axis < rank_; ++axis) {
    if (slot.use == Use::kTotal && IsWhole(axis))
      parts *= grid_.counts[axis].value;
  }
  int64_t part_stride = 0;
  if (parts > 1 || slot.use == Use::kAcross) {
    // The parts lie along the innermost axis that the slot reduces.
    Operand partial = operand;
    const int along = __builtin_ctz(ReducedBy(operand));
    partial.shape.of[along] = parts;
    partial.rank = kMaxRank, partial.dtype = info.registers;
    for (int64_t d = 0, stride = 1; d < kMaxRank; stride *= partial.shape[d++])
      partial.strides[d] = partial.shape[d] > 1 ? stride : 0;
    GiveMemory(call_, &partial);
    for (int axis = 0; axis < rank_; ++axis) {
      if (slot.strides[axis])
        slot.strides[axis] = partial.strides[source_[axis]];
    }
    part_stride = partial.strides[along];
    view.data = partial.data, view.dtype = partial.dtype;
    parts_.emplace_back(s, partial);
  }

  view.size = SizeOf(view.dtype);
  const int64_t unit = info.role == Role::kIndex ? 1 : view.size;
  view.lane_stride = slot.strides[0] * unit;
  view.row_stride = slot.strides[1] * unit;
  if (info.role == Role::kTable) {
    view.table_stride = operand.table_stride * unit;
    view.table_extent = operand.table_extent;
  } else {
    view.table_stride = part_stride * unit;
  }
  uint64_t address_bits = reinterpret_cast<uintptr_t>(view.data);
  for (int axis = 0; axis < rank_; ++axis) {
    view.cell_strides[axis] =
        slot.strides[axis] * unit * (axis < 2 ? tile[axis] : 1);
    if (slot.use == Use::kTotal && IsWhole(axis)) {
      view.cell_strides[axis] = part_stride * unit;
      part_stride *= grid_.counts[axis].value;
    }
    if (axis > 0) address_bits |= slot.strides[axis] * unit;
  }
  const int piece = Smaller(view.size * launcher_.lanes, kPiece);
  view.wide = slot.strides[0] == 1 && address_bits % piece == 0;
  view.streamed = operand.shape == space_;
  if (InRows()) {
    if (view.streamed && rank_ == 2) view.trip_stride = teams * view.row_stride;
  } else if (view.wide && view.size * launcher_.lanes == kPiece &&
             view.trip_bytes != 0) {
    view.trip_stride = height_ == 1          ? team_ * kPiece
                       : team_ % width_ == 0 ? team_ / width_ * view.row_stride
                                             : 0;
  }
}

void Launch::Start(const void* kernel) {
  FillGrid();
  if (shared_bytes_ > kUsualShared) {
    // Always the same amount, since other threads may launch this kernel too.
    Check(cudaFuncSetAttribute(
              kernel,
              cudaFuncAttributeMaxDynamicSharedMemorySize,
              Attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
          "reserve shared memory");
  }
  const int64_t teams = threads_ / team_;
  int64_t blocks = Ceil(grid_.cells, teams);
  if (grid_.sums_across) {
    // Each team leaves a part, so have just the blocks that run at once.
    int each = 0;
    Check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
              &each, kernel, threads_, shared_bytes_),
          "size a launch");
    const int64_t wave =
        Larger(each, 1) * Attribute(cudaDevAttrMultiProcessorCount);
    blocks = Smaller(blocks, wave * Ceil(blocks, wave * kLongestChain));
  }
  blocks = Smaller(blocks, INT32_MAX);
  for (int s = 0; s < info_.slot_count; ++s) {
    if (IsUsed(s)) FillView(s, blocks * teams);
  }
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(blocks);
  config.blockDim = InRows() ? dim3(team_, teams) : dim3(threads_);
  config.dynamicSmemBytes = shared_bytes_;
  config.stream = static_cast<cudaStream_t>(call_->Stream());
  Check(launcher_.launch(config, kernel, launcher_.plan), "launch a kernel");
  for (const auto& [s, partial] : parts_)
    CombineParts(call_, info_.slots[s].op, partial, operands_[s]);
}

bool Launch::TryToRun() {
  // What is kept can be computed again, if that makes room.
  for (const bool keeps : {true, false}) {
    if (!Survey(keeps)) return false;
    MergeAxes();
    if (keeps && CutIntoRows()) {
      Start(launcher_.row_kernel.kernel);
      return true;
    }
    if (!fused_) Cut();
    if (!fused_ || CutToFuse()) {
      launcher_.rows.loops = 0;
      Start(launcher_.tile_kernel);
      return true;
    }
  }
  return false;
}

namespace {

// Runs a step once for each set of axes that its sinks reduce. Those that
// reduce none come last, as they may overwrite an input.
void RunApart(Call* call,
              const Launcher& launcher,
              Binder* arguments,
              int step) {
  std::vector<Axes> sets;
  for (int s = 0; s < launcher.info.slot_count; ++s) {
    Operand& sink = arguments->operands[s];
    const SlotInfo& info = launcher.info.slots[s];
    if (!sink.bound || sink.step != step || info.role == Role::kKeep) continue;
    if (sink.domain.Count() > 0) {
      sets.push_back(ReducedBy(sink));
    } else if (sink.shape.Count() > 0) {
      if (sink.internal) GiveMemory(call, &sink);
      FillIdentity(call, info.op, sink);
    }
  }
  std::sort(sets.rbegin(), sets.rend());
  sets.erase(std::unique(sets.begin(), sets.end()), sets.end());
  for (const Axes set : sets) {
    if (!Launch(call, launcher, arguments, step, step + 1, set).TryToRun())
      Fail(ErrorKind::kFailed, "a loop has no plan for the GPU.");
  }
}

}  // namespace

void RunNest(Call* call, const Launcher& launcher, Binder* arguments) {
  const int count = arguments->PlanSteps(launcher.info);
  // Asking for the stream makes the tensors' device the current one.
  if (count > 0) call->Stream();
  for (int first = 0, end; first < count; first = end) {
    for (end = count; end > first; --end) {
      if (Launch(call, launcher, arguments, first, end).TryToRun()) break;
    }
    if (end == first) RunApart(call, launcher, arguments, end++);
  }
}

}  // namespace opgen::gpu
