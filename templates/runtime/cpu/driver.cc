// Plans and runs a nest on the CPU.
//
// Steps that can share tiles form a group. A group's index space is cut into
// tasks for the threads, and a task into tiles that stay in cache while each
// step passes over them. The cuts that decide a sum's order depend on the
// shapes alone, so results are the same for any number of threads.
#include <omp.h>

#include <algorithm>

#include "opgen/runtime/cpu/block.h"
#include "opgen/runtime/cpu/memory.h"

namespace opgen::cpu {
namespace {

// Sizes in elements.
constexpr int64_t kTile =
    4096;  // fits the first-level cache, with its temporaries
constexpr int64_t kLargestTile = 1 << 18;  // fits the second
constexpr int64_t kNarrowestTile = 256;
constexpr int64_t kStaged = 4096;
constexpr int64_t kLongestChain = 256;  // of additions into one total in memory
constexpr int64_t kWorkPerThread = 1 << 16;

alignas(64) const char kZeros[64] = {};

int64_t Ceil(int64_t a, int64_t b) { return (a + b - 1) / b; }

char* Advance(char* data, int64_t bytes) {
  return reinterpret_cast<char*>(reinterpret_cast<intptr_t>(data) + bytes);
}

// A slot as a group sees it, on the group's merged axes.
struct View {
  bool used;
  bool local;  // lives in a thread's scratch memory, one tile at a time
  DType dtype;
  char* data;
  int64_t steps[kMaxRank];       // in bytes for each element
  int64_t task_steps[kMaxRank];  // in bytes for each task, where a reduction
                                 // has partial totals
  int64_t scratch;               // where a local view starts, and its bytes
  int64_t bytes;
  int64_t parts;   // of partial totals; 0 where the result is written directly
  Mode reduction;  // kDense if it reduces no axis in this call
};

struct Member {
  int loop;
  int rank;
  int axes[kMaxRank + 2];  // those that it covers
  bool staged;
};

// How a step uses a slot.
struct Use {
  Access access;
  bool placed;   // whether its data follows the tile
  DType staged;  // the dtype of its copy, if the loop cannot use it as it is
};

template <typename R>
void Fill(char* data, int64_t count, Combine op) {
  std::fill_n(reinterpret_cast<R*>(data), count, Identity<R>(op));
}

void FillIdentity(char* data, int64_t bytes, const SlotInfo& slot) {
  Dispatch(slot.registers, [&](auto stored) {
    using R = RegisterOf<decltype(stored)>;
    Fill<R>(data, bytes / sizeof(R), slot.op);
  });
}

// Combines partial totals in pairs, into the first.
template <typename R>
void CombineParts(R* totals, int64_t parts, int64_t count, Combine op) {
  using Wrapping = std::conditional_t<std::is_floating_point_v<R>, R, uint64_t>;
  for (int64_t gap = 1; gap < parts; gap *= 2) {
    for (int64_t part = 0; part + gap < parts; part += 2 * gap) {
      R* a = totals + part * count;
      const R* b = a + gap * count;
      if (op == Combine::kSum) {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i)
          a[i] = R(Wrapping(a[i]) + Wrapping(b[i]));
      } else if (op == Combine::kProd) {
        for (int64_t i = 0; i < count; ++i)
          a[i] = R(Wrapping(a[i]) * Wrapping(b[i]) + 0);
      } else {
#pragma omp simd
        for (int64_t i = 0; i < count; ++i)
          a[i] =
              a[i] != a[i] || (op == Combine::kMax ? a[i] > b[i] : a[i] < b[i])
                  ? a[i]
                  : b[i];
      }
    }
  }
}

class Group {
 public:
  Group(Call* call,
        const NestInfo& info,
        const LoopFunction* loops,
        Binder* arguments,
        int first,
        int end)
      : call_(call),
        info_(info),
        loops_(loops),
        operands_(arguments->operands),
        scalars_(arguments->scalars),
        steps_(arguments->steps),
        first_(first),
        end_(end),
        views_(info.slot_count),
        members_(end - first),
        uses_(info.slot_count * (end - first)) {}

  // Whether these steps can share tiles, and gain by it.
  bool Fuses();
  void Run();

 private:
  bool Writes(int s) const {
    return operands_[s].bound && first_ <= operands_[s].step &&
           operands_[s].step < end_;
  }
  bool Reduces(int s, int d) const {
    return info_.slots[s].role == Role::kReduce &&
           covers(operands_[s].step, d) && views_[s].steps[d] == 0;
  }
  bool covers(int step, int d) const {
    return (*steps_[step].domain)[source_[d]] != 1;
  }
  template <typename Visitor>
  void EachRead(int step, Visitor visit) const;
  void Survey();
  void MergeAxes();
  void Cut(int threads);
  void Place(int s);
  void PlanMember(int step);
  void RunTasks(int64_t begin, int64_t end);
  void RunMember(int number,
                 const int64_t* origin,
                 const int64_t* size,
                 const int64_t* task,
                 char* scratch,
                 Access* slots,
                 char** starts);
  void RunStaged(int number, const Block& block, char* scratch);
  void Finish(int s);

  Call* call_;
  const NestInfo& info_;
  const LoopFunction* loops_;
  Operand* operands_;
  const Scalar* scalars_;
  const Step* steps_;
  int first_, end_;

  Extents space_;
  bool whole_[kMaxRank];  // axes that no tile may cut, because a later step
                          // needs totals along them
  bool consistent_;
  int rank_ = 0;
  int source_[kMaxRank];
  int64_t extents_[kMaxRank], task_[kMaxRank], tile_[kMaxRank],
      tasks_[kMaxRank];
  int64_t scratch_bytes_ = 0, staging_ = 0;
  bool out_of_range_ = false;
  Buffer<View, 16> views_;
  Buffer<Member, 8> members_;
  Buffer<Use, 64> uses_;
};

template <typename Visitor>
void Group::EachRead(int step, Visitor visit) const {
  for (const int* sink = info_.sinks[steps_[step].loop]; *sink >= 0; ++sink) {
    if (!operands_[*sink].bound || operands_[*sink].step != step) continue;
    for (const int* read = info_.slots[*sink].reads; *read >= 0; ++read) {
      const Operand& operand = operands_[*read];
      const bool lost =
          info_.slots[*read].role == Role::kKeep && !Writes(*read);
      if (operand.bound && !lost && Reaches(operand, *steps_[step].domain))
        visit(*read);
    }
  }
}

void Group::Survey() {
  space_ = *steps_[first_].domain;
  consistent_ = true;
  std::fill_n(whole_, kMaxRank, false);
  for (int s = 0; s < info_.slot_count; ++s)
    views_[s].used = Writes(s) && info_.slots[s].role != Role::kKeep;
  for (int step = first_ + 1; step < end_; ++step) {
    for (int d = 0; d < kMaxRank; ++d) {
      const int64_t extent = (*steps_[step].domain)[d];
      if (extent == space_[d]) continue;
      consistent_ &= extent == 1 || space_[d] == 1;
      space_.of[d] = Larger(space_[d], extent);
      whole_[d] = true;
    }
  }
  for (int step = first_; step < end_; ++step) {
    consistent_ &= steps_[step].domain->Count() > 0;
    EachRead(step, [&](int s) {
      views_[s].used = true;
      if (!Writes(s)) return;
      for (int d = 0; d < kMaxRank; ++d)
        whole_[d] |= operands_[s].shape[d] != space_[d];
      consistent_ &= operands_[s].dtype == info_.slots[s].registers;
    });
  }
}

bool Group::Fuses() {
  Survey();
  int64_t tile = 1, chain = 1, inner = 1, count = space_.Count();
  for (int d = 0; d < kMaxRank; ++d) {
    if (!whole_[d]) {
      if (tile == 1) inner *= space_[d];
      continue;
    }
    // Only the innermost run of whole axes is summed in registers.
    if (inner > 1 ||
        (d > 0 && tile > 1 && !whole_[d - 1] && space_[d - 1] > 1) || chain > 1)
      chain *= space_[d];
    tile *= space_[d];
  }
  const bool few = count / Larger(tile, 1) < 8;
  tile *= Smaller(inner, kNarrowestTile);
  return consistent_ && chain <= 4 * kLongestChain &&
         (tile <= 4 * kTile || (tile <= kLargestTile && !few));
}

// Drops axes of extent 1, and merges neighbours that every slot walks as one.
void Group::MergeAxes() {
  for (int d = 0; d < kMaxRank; ++d) {
    if (space_[d] == 1) continue;
    const int last = rank_ - 1;
    bool merges = rank_ > 0 && whole_[d] == whole_[last];
    for (int step = first_; merges && step < end_; ++step)
      merges = covers(step, last) == ((*steps_[step].domain)[d] != 1);
    for (int s = 0; merges && s < info_.slot_count; ++s) {
      merges = !views_[s].used || operands_[s].strides[d] ==
                                      views_[s].steps[last] * extents_[last];
    }
    if (merges) {
      extents_[last] *= space_[d];
      continue;
    }
    for (int s = 0; s < info_.slot_count; ++s) {
      if (views_[s].used) views_[s].steps[rank_] = operands_[s].strides[d];
    }
    source_[rank_] = d;
    whole_[rank_] = whole_[d];
    extents_[rank_++] = space_[d];
  }
}

void Group::Cut(int threads) {
  bool open[kMaxRank] = {};  // axes that are reduced, but may be cut
  bool any_open = false;
  int across = -1;  // the axis along which a transposed input is dense
  for (int s = 0; s < info_.slot_count; ++s) {
    for (int d = 0; views_[s].used && d < rank_; ++d) {
      if (Writes(s) && Reduces(s, d) && !whole_[d]) open[d] = any_open = true;
      if (d > 0 && views_[s].steps[d] == 1 && std::abs(views_[s].steps[0]) > 16)
        across = d;
    }
  }
  const auto grow = [&](int64_t* size,
                        const int64_t* limit,
                        int64_t volume,
                        int64_t narrowest) {
    int64_t chain = 1;
    for (int d = 0; d < rank_; ++d) {
      int64_t others = 1;
      for (int e = 0; e < rank_; ++e) others *= e == d ? 1 : size[e];
      int64_t wanted = Larger(volume / others, d == 0 ? narrowest : 1);
      if (d > 0 && open[d]) wanted = Smaller(wanted, kLongestChain / chain);
      // Equal pieces balance the threads, and whole vectors need no masks.
      if (wanted < limit[d] && wanted > 1)
        wanted = Ceil(limit[d], Ceil(limit[d], wanted));
      if (d == 0) wanted = Ceil(wanted, 64) * 64;
      size[d] = Smaller(limit[d], Larger(size[d], wanted));
      if (d > 0 && open[d]) chain *= size[d];
    }
  };
  const int64_t count = space_.Count();
  int64_t reserved = 1;  // each task takes enough of the open axes to keep the
                         // partial totals small
  for (int d = 0; d < rank_; ++d) {
    tile_[d] = whole_[d]     ? extents_[d]
               : d == across ? Smaller(extents_[d], 32)
                             : 1;
    task_[d] = open[d] ? Larger(tile_[d],
                                Smaller(extents_[d], Larger(64 / reserved, 1)))
                       : tile_[d];
    if (open[d]) reserved *= task_[d];
  }
  const int64_t volume =
      any_open       ? std::clamp<int64_t>(count / 64, 4 * kTile, 16 * kTile)
      : threads == 1 ? count
                     : count / (8 * threads);
  grow(task_, extents_, volume, 4 * kNarrowestTile);
  if (end_ - first_ == 1 && across < 0) {
    std::copy_n(task_, rank_, tile_);
  } else {
    grow(tile_, task_, kTile, across < 0 ? kNarrowestTile : 64);
  }
  for (int d = 0; d < rank_; ++d)
    tasks_[d] = task_[d] == extents_[d] ? 1 : Ceil(extents_[d], task_[d]);
}

// Gives a slot its memory, and its steps in bytes.
void Group::Place(int s) {
  Operand& operand = operands_[s];
  const SlotInfo& slot = info_.slots[s];
  View& view = views_[s];
  const bool written = Writes(s);
  view.local = written && operand.internal &&
               (operand.last_read < end_ || slot.role == Role::kKeep);
  view.reduction = Mode::kDense;
  view.parts = 0;
  if (written && operand.internal && !view.local) {
    operand.data = static_cast<char*>(
        call_->Scratch(operand.shape.Count() * SizeOf(operand.dtype)));
  }
  view.data = operand.data;
  view.dtype = operand.dtype;
  std::fill_n(view.task_steps, rank_, 0);

  int reduced = 0, inner = -1;
  int64_t parts = 1;
  for (int d = rank_ - 1; written && d >= 0; --d) {
    if (covers(operand.step, d)) inner = d;
    if (Reduces(s, d)) ++reduced, parts *= tasks_[d];
  }
  if (reduced > 0) {
    const bool rows = Reduces(s, inner);
    const bool once = rows && reduced == 1 && tile_[inner] == task_[inner] &&
                      tile_[inner] <= kStaged;
    view.reduction = once ? Mode::kOnce : rows ? Mode::kAcross : Mode::kAlong;
    const DType produced = once && slot.storage != DType::kUndefined
                               ? slot.storage
                               : slot.registers;
    if (parts > 1 && produced != slot.registers) view.reduction = Mode::kAcross;
    const bool direct =
        once ? produced == operand.dtype
             : operand.last_read >= 0 && operand.dtype == slot.registers;
    if (!view.local && (parts > 1 || !direct))
      view.parts = parts, view.dtype = slot.registers;
  }

  int64_t bytes = slot.role == Role::kIndex ? 1 : SizeOf(view.dtype);
  if (!view.local && view.parts == 0) {
    for (int d = 0; d < rank_; ++d) view.steps[d] *= bytes;
    view.bytes = written ? operand.shape.Count() * bytes : 0;
  } else {
    bool reduces[kMaxRank];
    for (int d = 0; d < rank_; ++d) {
      reduces[d] = Reduces(s, d);
      if (view.steps[d] == 0) continue;
      view.steps[d] = bytes;
      bytes *= view.local ? tile_[d] : extents_[d];
    }
    for (int d = 0; d < rank_ && !view.local; ++d) {
      if (!reduces[d]) continue;
      view.task_steps[d] = bytes;
      bytes *= tasks_[d];
    }
    view.bytes = bytes;
    view.scratch = scratch_bytes_;
    if (view.local) scratch_bytes_ += Ceil(bytes, 64) * 64;
    if (!view.local) view.data = static_cast<char*>(call_->Scratch(bytes));
  }
  if (!view.local &&
      (view.reduction == Mode::kAlong || view.reduction == Mode::kAcross)) {
    FillIdentity(view.data, view.bytes, slot);
  }
}

void Group::PlanMember(int step) {
  Member& member = members_[step - first_];
  member = {steps_[step].loop, 0, {}, false};
  for (int d = 0; d < rank_; ++d) {
    if (covers(step, d)) member.axes[member.rank++] = d;
  }
  // The second axis gives the rows of a block, so it should be one that tiles
  // span.
  int* spanned = std::find_if(member.axes + 1,
                              member.axes + Larger(member.rank, 1),
                              [&](int d) { return tile_[d] > 1; });
  if (spanned < member.axes + member.rank) std::swap(member.axes[1], *spanned);

  Use* uses = &uses_[(step - first_) * info_.slot_count];
  for (int s = 0; s < info_.slot_count; ++s) {
    const bool reads_as_zero =
        info_.slots[s].role < Role::kStore ||
        (info_.slots[s].role != Role::kKeep && operands_[s].step != step);
    char* zeros = info_.slots[s].role == Role::kIndex
                      ? nullptr
                      : const_cast<char*>(kZeros);
    uses[s] = {
        {zeros, 0, 0, reads_as_zero ? Mode::kDense : Mode::kOff, nullptr},
        false,
        DType::kUndefined};
  }
  const auto use = [&](int s, bool written) {
    const View& view = views_[s];
    const SlotInfo& slot = info_.slots[s];
    const int64_t columns = member.rank > 0 ? view.steps[member.axes[0]] : 0;
    const int64_t rows = member.rank > 1 ? view.steps[member.axes[1]] : 0;
    const Mode mode = written        ? view.reduction
                      : columns == 0 ? Mode::kSame
                                     : Mode::kDense;
    uses[s] = {
        {nullptr, rows, columns, mode, &operands_[s]}, true, DType::kUndefined};
    if (slot.role == Role::kIndex || slot.role == Role::kTable ||
        mode > Mode::kSame)
      return;
    const DType wanted =
        slot.storage == DType::kUndefined ? slot.registers : slot.storage;
    if (view.dtype != wanted || (columns != 0 && columns != SizeOf(wanted)))
      uses[s].staged = wanted, member.staged = true;
  };
  EachRead(step, [&](int s) { use(s, false); });
  for (const int* sink = info_.sinks[member.loop]; *sink >= 0; ++sink) {
    uses[*sink].access.mode = Mode::kOff;
    if (views_[*sink].used && operands_[*sink].step == step) use(*sink, true);
  }
  int64_t staging = 0;
  for (int s = 0; member.staged && s < info_.slot_count; ++s)
    staging += kStaged * SizeOf(uses[s].staged);
  staging_ = Larger(staging_, staging);
}

// Runs a block in pieces, copying what the loop cannot use where it is.
void Group::RunStaged(int number, const Block& block, char* scratch) {
  const Use* uses = &uses_[number * info_.slot_count];
  Buffer<Access, 16> slots(info_.slot_count);
  const int64_t width = Smaller(block.columns, kStaged),
                height = kStaged / width;
  for (int64_t r = 0; r < block.rows; r += height) {
    for (int64_t c = 0; c < block.columns; c += width) {
      const Block piece{Smaller(height, block.rows - r),
                        Smaller(width, block.columns - c),
                        &slots[0],
                        block.scalars,
                        block.out_of_range};
      for (const bool after : {false, true}) {
        if (after) loops_[members_[number].loop](piece);
        char* spare = scratch + scratch_bytes_;
        for (int s = 0; s < info_.slot_count; ++s) {
          Access at = block.slots[s];
          at.data = Advance(at.data, r * at.row_step + c * at.column_step);
          if (const int size = SizeOf(uses[s].staged)) {
            const bool written = operands_[s].step == first_ + number;
            const int64_t rows = at.row_step ? piece.rows : 1,
                          columns = at.column_step ? piece.columns : 1;
            const Rows real{
                at.data, at.row_step, at.column_step, views_[s].dtype};
            const Rows copy{spare,
                            at.row_step ? columns * size : 0,
                            at.column_step ? size : 0,
                            uses[s].staged};
            if (written == after)
              CopyRows(after ? copy : real, after ? real : copy, rows, columns);
            at = {spare, copy.row_step, copy.column_step, at.mode, nullptr};
            spare += kStaged * size;
          }
          slots[s] = at;
        }
      }
    }
  }
}

void Group::RunMember(int number,
                      const int64_t* origin,
                      const int64_t* size,
                      const int64_t* task,
                      char* scratch,
                      Access* slots,
                      char** starts) {
  const Member& member = members_[number];
  const Use* uses = &uses_[number * info_.slot_count];
  for (int s = 0; s < info_.slot_count; ++s) {
    slots[s] = uses[s].access;
    if (!uses[s].placed) continue;
    const View& view = views_[s];
    char* data = view.local ? scratch + view.scratch : view.data;
    for (int d = 0; d < rank_ && !view.local; ++d)
      data = Advance(data,
                     origin[d] * view.steps[d] + task[d] * view.task_steps[d]);
    slots[s].data = starts[s] = data;
    if (view.local &&
        (slots[s].mode == Mode::kAlong || slots[s].mode == Mode::kAcross))
      FillIdentity(data, view.bytes, info_.slots[s]);
  }
  const Block block{member.rank > 1 ? size[member.axes[1]] : 1,
                    member.rank > 0 ? size[member.axes[0]] : 1,
                    slots,
                    scalars_,
                    &out_of_range_};
  for (int64_t at[kMaxRank] = {};;) {
    member.staged ? RunStaged(number, block, scratch)
                  : loops_[member.loop](block);
    int k = 2;
    for (; k < member.rank && ++at[k] == size[member.axes[k]]; ++k) at[k] = 0;
    if (k >= member.rank) return;
    for (int s = 0; s < info_.slot_count; ++s) {
      if (!uses[s].placed) continue;
      slots[s].data = starts[s];
      for (k = 2; k < member.rank; ++k)
        slots[s].data =
            Advance(slots[s].data, at[k] * views_[s].steps[member.axes[k]]);
    }
  }
}

void Group::RunTasks(int64_t begin, int64_t end) {
  char* scratch = scratch_bytes_ + staging_ > 0
                      ? ThreadScratch(scratch_bytes_ + staging_)
                      : nullptr;
  Buffer<Access, 16> slots(info_.slot_count);
  Buffer<char*, 16> starts(info_.slot_count);
  int64_t task[kMaxRank], origin[kMaxRank], size[kMaxRank];
  for (int64_t d = 0, rest = begin; d < rank_; ++d) {
    task[d] = rest ? rest % tasks_[d] : 0;
    if (rest) rest /= tasks_[d];
  }
  for (; begin < end; ++begin) {
    const auto limit = [&](int d) {
      return Smaller(extents_[d], (task[d] + 1) * task_[d]);
    };
    for (int d = 0; d < rank_; ++d) origin[d] = task[d] * task_[d];
    for (int d = -1; d < rank_;) {
      for (d = 0; d < rank_; ++d)
        size[d] = Smaller(tile_[d], limit(d) - origin[d]);
      for (int number = 0; number < end_ - first_; ++number)
        RunMember(number, origin, size, task, scratch, &slots[0], &starts[0]);
      for (d = 0; d < rank_ && (origin[d] += tile_[d]) >= limit(d); ++d)
        origin[d] = task[d] * task_[d];
    }
    for (int d = 0; d < rank_ && ++task[d] == tasks_[d]; ++d) task[d] = 0;
  }
}

// Combines a reduction's partial totals, and rounds them into its result.
void Group::Finish(int s) {
  const Operand& operand = operands_[s];
  const View& view = views_[s];
  Dispatch(view.dtype, [&](auto stored) {
    using R = RegisterOf<decltype(stored)>;
    CombineParts(reinterpret_cast<R*>(view.data),
                 view.parts,
                 operand.shape.Count(),
                 info_.slots[s].op);
  });
  Tensor result{operand.data, operand.dtype, true, {}, {}};
  for (int d = operand.rank - 1; d >= 0; --d) {
    result.shape.push_back(operand.shape[d]);
    result.strides.push_back(operand.strides[d]);
  }
  Copy(call_, Contiguous(view.data, result.shape, view.dtype), result);
}

void Group::Run() {
  Survey();
  const int64_t count = space_.Count();
  if (count == 0) {
    // Nothing is read, but a sum of nothing is still 0.
    for (int s = 0; s < info_.slot_count; ++s) {
      Operand& operand = operands_[s];
      if (!views_[s].used || !Writes(s) || operand.shape.Count() == 0) continue;
      View& view = views_[s];
      view.dtype = info_.slots[s].registers;
      view.parts = 1;
      view.bytes = operand.shape.Count() * SizeOf(view.dtype);
      view.data = static_cast<char*>(call_->Scratch(view.bytes));
      FillIdentity(view.data, view.bytes, info_.slots[s]);
      operand.internal ? void(operand.data = view.data) : Finish(s);
    }
    return;
  }
  MergeAxes();
  const int64_t wanted = static_cast<int64_t>(
      Smaller(1e4, double(count) * info_.cost / kWorkPerThread));
  int threads = wanted > 1 && MayUseThreads()
                    ? Smaller(wanted, Larger(call_->Threads(), 1))
                    : 1;
  if (count <= kNarrowestTile) {
    for (int d = 0; d < rank_; ++d)
      task_[d] = tile_[d] = extents_[d], tasks_[d] = 1;
  } else {
    Cut(threads);
  }
  for (int s = 0; s < info_.slot_count; ++s) {
    if (views_[s].used) Place(s);
  }
  for (int step = first_; step < end_; ++step) PlanMember(step);

  int64_t tasks = 1;
  for (int d = 0; d < rank_; ++d) tasks *= tasks_[d];
  threads = Smaller(threads, tasks);
  if (threads == 1) {
    RunTasks(0, tasks);
  } else {
    bool failed = false;
#pragma omp parallel num_threads(threads) reduction(|| : failed)
    {
      const int64_t team = omp_get_num_threads(), own = omp_get_thread_num();
      try {
        RunTasks(tasks * own / team, tasks * (own + 1) / team);
      } catch (const std::bad_alloc&) {
        failed = true;
      }
    }
    if (failed) throw std::bad_alloc();
  }
  if (out_of_range_) Fail(ErrorKind::kOutOfRange, "an index is out of range.");
  for (int s = 0; s < info_.slot_count; ++s) {
    if (views_[s].used && views_[s].parts > 0) Finish(s);
  }
}

}  // namespace

void RunNest(Call* call,
             const NestInfo& info,
             const LoopFunction* loops,
             Binder* arguments) {
  const int count = arguments->PlanSteps(info);
  const auto fuses = [&](int first, int end) {
    return Group(call, info, loops, arguments, first, end).Fuses();
  };
  for (int first = 0, end; first < count; first = end) {
    end = count;
    if (count - first > 1 && !fuses(first, end)) {
      for (end = first + 1; end + 1 < count && fuses(first, end + 1);) ++end;
    }
    Group(call, info, loops, arguments, first, end).Run();
  }
}

}  // namespace opgen::cpu
