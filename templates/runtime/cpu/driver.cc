// Runs a nest: group by group, task by task, tile by tile.
#include <utility>

#include "opgen/runtime/cpu/group.h"

namespace opgen::cpu {
namespace {

// In additions: less than this is not worth waking a thread for.
constexpr int64_t kWorkPerThread = 1 << 17;

// The commonest small call needs no plan: one loop over tensors that are all
// dense and of one shape, or single numbers.
bool RunFlat(const NestInfo& info,
             const LoopFunction* loops,
             const Binder& arguments) {
  const Extents& domain = *arguments.steps[0].domain;
  const int64_t count = domain.Count();
  if (count == 0 || count > 2 * kWorkPerThread ||
      count * info.cost > 2 * kWorkPerThread)
    return false;
  Buffer<Access, 24> slots(info.slot_count);
  for (int s = 0; s < info.slot_count; ++s) {
    const Operand& operand = arguments.operands[s];
    const SlotInfo& slot = info.slots[s];
    slots[s] = Missing(slot.role);
    if (!operand.bound) continue;
    const bool whole = operand.shape == domain && IsDense(operand);
    const bool single =
        !whole && operand.step < 0 && operand.shape.Count() == 1;
    const bool as_stored =
        slot.role == Role::kIndex || operand.dtype == slot.storage;
    if (!(whole || single) || !as_stored || operand.internal ||
        slot.role == Role::kTable)
      return false;
    const int64_t size = slot.role == Role::kIndex ? 1 : SizeOf(operand.dtype);
    slots[s] = {operand.data,
                0,
                whole ? size : 0,
                whole ? Mode::kDense : Mode::kSame,
                nullptr};
  }
  loops[arguments.steps[0].loop](
      {1, count, &slots[0], arguments.scalars, nullptr, slots[0].data, 0});
  return true;
}

}  // namespace

// Runs a block of short rows as fewer, longer ones.
void Group::RunJoined(const Member& member, Block block, Access* slots) {
  const int64_t columns = block.columns, rest = block.rows % member.joined;
  block.rows /= member.joined;
  block.columns *= member.joined;
  for (int s = 0; s < info_.slot_count; ++s) slots[s].row_step *= member.joined;
  if (block.rows > 0) loops_[member.loop](block);
  if (rest == 0) return;
  for (int s = 0; s < info_.slot_count; ++s)
    slots[s].data = Advance(slots[s].data, block.rows * slots[s].row_step);
  block.rows = 1;
  block.columns = rest * columns;
  loops_[member.loop](block);
}

// Runs a block in pieces, copying what the loop cannot use where it is.
void Group::RunStaged(int number, const Block& block, char* scratch) {
  const Member& member = members_[number];
  const Use* uses = UsesOf(number);
  const bool joined = member.joined > 1;
  Buffer<Access, 24> slots(info_.slot_count);
  // A slot that is the same for every row needs one copy, whatever the height.
  const auto repeats = [&](int s) { return block.slots[s].row_step == 0; };
  bool all_repeat = true, once = false;
  for (int s = 0; s < info_.slot_count; ++s) {
    all_repeat &= uses[s].staged == DType::kUndefined || repeats(s);
    once |= block.slots[s].mode == Mode::kOnce;
  }
  // A piece of many rows transposes best, but a row's only total needs it
  // whole.
  int64_t tallest = 1;
  while (!once && tallest < Smaller(block.rows, 16)) tallest *= 2;
  const int64_t columns = Smaller(block.columns, kStaged / tallest);
  const int64_t height =
      all_repeat ? block.rows
                 : kStaged / columns / member.joined * member.joined;
  for (int64_t r = 0; r < block.rows; r += height) {
    for (int64_t c = 0; c < block.columns; c += columns) {
      Block piece = block;
      piece.rows = Smaller(height, block.rows - r),
      piece.columns = Smaller(columns, block.columns - c),
      piece.slots = &slots[0];
      piece.upcoming =
          Advance(block.upcoming, r * block.columns * block.upcoming_step);
      for (const bool after : {false, true}) {
        if (after)
          joined ? RunJoined(member, piece, &slots[0])
                 : loops_[member.loop](piece);
        char* spare = scratch + scratch_bytes_;
        for (int s = 0; s < info_.slot_count; ++s) {
          Access at = block.slots[s];
          at.data = Advance(at.data, r * at.row_step + c * at.column_step);
          slots[s] = at;
          const int size = SizeOf(uses[s].staged);
          if (size == 0) continue;
          const bool written = operands_[s].step == first_ + number;
          const bool spread =
              at.column_step != 0 || (joined && (written || !repeats(s)));
          const int64_t rows = repeats(s) ? (spread ? member.joined : 1)
                                          : piece.rows,
                        length = spread ? piece.columns : 1;
          const Rows real{
              at.data, at.row_step, at.column_step, views_[s].dtype};
          const Rows copy{
              spare, length * size, spread ? size : 0, uses[s].staged};
          const Combine op = info_.slots[s].op;
          if (written && Accumulates(at.mode)) {
            after ? FoldRows(copy, real, rows, length, op)
                  : FillIdentity(spare, rows * length * size, copy.dtype, op);
          } else if (written == after) {
            CopyRows(after ? copy : real, after ? real : copy, rows, length);
          }
          const Mode mode = written && Accumulates(at.mode) ? Mode::kAlong
                            : written || spread             ? Mode::kDense
                                                            : Mode::kSame;
          slots[s] = {spare,
                      repeats(s) ? 0 : copy.row_step,
                      copy.column_step,
                      mode,
                      nullptr};
          spare += kStaged * size;
        }
      }
    }
  }
}

// Copies an input's part of a tile to the thread's scratch memory.
void Group::Fetch(int s,
                  const int64_t* origin,
                  const int64_t* size,
                  char* scratch) {
  const View& view = views_[s];
  const int second = across_ > 0 ? across_ : 1;
  int64_t steps[kMaxRank + 1] = {}, counts[kMaxRank + 1] = {1, 1};
  char *from = view.data, *to = scratch + view.scratch;
  for (int d = 0; d < rank_; ++d) {
    steps[d] = operands_[s].strides[source_[d]] * SizeOf(view.dtype);
    counts[d] = steps[d] == 0 ? 1 : size[d];
    from += origin[d] * steps[d];
  }
  const int64_t rows = std::exchange(counts[second], 1);
  for (int64_t at[kMaxRank] = {};;) {
    CopyRows({from, steps[second], steps[0], view.dtype},
             {to, rows > 1 ? view.steps[second] : 0, view.steps[0], view.dtype},
             rows,
             counts[0]);
    int d = 1;
    for (; d < rank_; at[d++] = 0) {
      const int64_t move = ++at[d] < counts[d] ? 1 : 1 - counts[d];
      from += move * steps[d], to += move * view.steps[d];
      if (at[d] < counts[d]) break;
    }
    if (d >= rank_) return;
  }
}

void Group::RunMember(int number,
                      const int64_t* origin,
                      const int64_t* size,
                      const int64_t* task,
                      char* scratch,
                      Access* slots) {
  const Member& member = members_[number];
  const Use* uses = UsesOf(number);
  const auto start = [&](const View& view) {
    if (view.local) return scratch + view.scratch;
    int64_t offset = 0;
    for (int d = 0; d < rank_; ++d)
      offset += origin[d] * view.steps[d] + task[d] * view.task_steps[d];
    return Advance(view.data, offset);
  };
  for (int s = 0; s < info_.slot_count; ++s) {
    slots[s] = uses[s].access;
    if (!uses[s].placed) continue;
    const View& view = views_[s];
    slots[s].data = start(view);
    if (view.local && Accumulates(slots[s].mode))
      FillIdentity(slots[s].data, view.bytes, view.dtype, info_.slots[s].op);
  }
  Block block{member.rank > 1 ? size[member.axes[1]] : 1,
              member.rank > 0 ? size[member.axes[0]] : 1,
              slots,
              scalars_,
              &out_of_range_,
              reinterpret_cast<char*>(slots),
              0};
  if (member.upcoming >= 0) {
    const View& view = views_[member.upcoming];
    block.upcoming = Advance(start(view), size[1] * view.steps[1]);
    block.upcoming_step = view.steps[0];
  }
  for (int64_t at[kMaxRank] = {};;) {
    member.staged ? RunStaged(number, block, scratch)
                  : loops_[member.loop](block);
    int k = 2;
    for (; k < member.rank; ++k) {
      const int d = member.axes[k];
      const int64_t move = ++at[k] < size[d] ? 1 : 1 - size[d];
      for (int s = 0; s < info_.slot_count; ++s) {
        if (uses[s].placed)
          slots[s].data = Advance(slots[s].data, move * views_[s].steps[d]);
      }
      if (at[k] < size[d]) break;
      at[k] = 0;
    }
    if (k >= member.rank) return;
  }
}

void Group::RunTasks(int64_t begin, int64_t end) {
  const int64_t bytes = scratch_bytes_ + staging_bytes_;
  char* scratch = bytes > 0 ? ThreadScratch(bytes) : nullptr;
  Buffer<Access, 24> slots(info_.slot_count);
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
      for (int s = 0; fetches_ && s < info_.slot_count; ++s) {
        if (views_[s].used && views_[s].fetched)
          Fetch(s, origin, size, scratch);
      }
      for (int number = 0; number < end_ - first_; ++number)
        RunMember(number, origin, size, task, scratch, &slots[0]);
      for (d = 0; d < rank_ && (origin[d] += tile_[d]) >= limit(d); ++d)
        origin[d] = task[d] * task_[d];
    }
    for (int d = 0; d < rank_ && ++task[d] == tasks_[d]; ++d) task[d] = 0;
  }
#if defined(__SSE2__)
  if (count_ > kTile) __builtin_ia32_sfence();  // for streamed stores
#endif
}

// Combines a reduction's partial totals in pairs, and rounds them into its
// result.
void Group::Finish(int s) {
  const Operand& operand = operands_[s];
  const View& view = views_[s];
  const int64_t count = operand.shape.Count(), size = SizeOf(view.dtype);
  for (int64_t left = view.parts; left > 1; left -= left / 2) {
    const Rows later{
        view.data + (left - left / 2) * count * size, 0, size, view.dtype};
    FoldRows(later,
             {view.data, 0, size, view.dtype},
             1,
             left / 2 * count,
             info_.slots[s].op);
  }
  Tensor result{operand.data, operand.dtype, true, {}, {}};
  for (int d = rank_ - 1; d >= 0; --d) {
    if (view.steps[d] == 0) continue;
    result.shape.push_back(extents_[d]);
    result.strides.push_back(operand.strides[source_[d]]);
  }
  if (IsContiguous(result))
    return CopyRows({view.data, 0, size, view.dtype},
                    {result.data, 0, SizeOf(result.dtype), result.dtype},
                    1,
                    count);
  Copy(call_, Contiguous(view.data, result.shape, view.dtype), result);
}

// Nothing is read, but a sum of nothing is still 0.
void Group::RunEmpty() {
  for (int s = 0; s < info_.slot_count; ++s) {
    Operand& operand = operands_[s];
    if (!views_[s].used || !Writes(s) || operand.shape.Count() == 0) continue;
    const DType dtype = info_.slots[s].registers;
    const int64_t bytes = operand.shape.Count() * SizeOf(dtype);
    char* totals = static_cast<char*>(call_->Scratch(bytes));
    FillIdentity(totals, bytes, dtype, info_.slots[s].op);
    if (operand.internal) {
      operand.data = totals;
      continue;
    }
    Tensor result{operand.data, operand.dtype, true, {}, {}};
    for (int d = operand.rank - 1; d >= 0; --d) {
      result.shape.push_back(operand.shape[d]);
      result.strides.push_back(operand.strides[d]);
    }
    Copy(call_, Contiguous(totals, result.shape, dtype), result);
  }
}

void Group::Run() {
  if (count_ == 0) return RunEmpty();
  const int64_t wanted =
      Smaller(count_, int64_t{1} << 40) * info_.cost / kWorkPerThread;
  int threads = wanted > 1 && MayUseThreads()
                    ? Smaller(wanted, Larger(call_->Threads(), 1))
                    : 1;
  Plan(threads);
  int64_t tasks = 1;
  for (int d = 0; d < rank_; ++d) tasks *= tasks_[d];
  threads = Smaller(threads, tasks);
  if (threads == 1) {
    RunTasks(0, tasks);
  } else {
    bool failed = false;
    auto share = [&](int64_t own, int64_t team) {
      try {
        RunTasks(tasks * own / team, tasks * (own + 1) / team);
      } catch (const std::bad_alloc&) {
        __atomic_store_n(&failed, true, __ATOMIC_RELAXED);
      }
    };
    call_->RunOnThreads(
        threads,
        [](void* data, int own, int team) {
          (*static_cast<decltype(&share)>(data))(own, team);
        },
        &share);
    if (failed) throw std::bad_alloc();
  }
  if (out_of_range_) Fail(ErrorKind::kOutOfRange, "an index is out of range.");
  for (int s = 0; s < info_.slot_count; ++s) {
    if (views_[s].used && views_[s].parts > 0) Finish(s);
  }
}

void RunNest(Call* call,
             const NestInfo& info,
             const LoopFunction* loops,
             Binder* arguments) {
  const int count = arguments->PlanSteps(info);
  if (count == 0 || (count == 1 && RunFlat(info, loops, *arguments))) return;
  Group group(call, info, loops, arguments, count);
  for (int first = 0, end; first < count; first = end) {
    if (end = count; !group.Take(first, end)) {
      for (end = first + 1; end + 1 < count && group.Take(first, end + 1);)
        ++end;
      group.Take(first, end);
    }
    group.Run();
  }
}

}  // namespace opgen::cpu
