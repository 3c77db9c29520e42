// Decides a group's axes, tasks and tiles, and where each slot lives.
#include <algorithm>

#include "opgen/runtime/cpu/group.h"

namespace opgen::cpu {
namespace {

constexpr int64_t kLargestTile = 1 << 18;  // fits the second-level cache
constexpr int64_t kNarrowestTile = 256;
constexpr int64_t kLongestChain = 256;  // of additions into one total in memory
constexpr int64_t kShortRow = 8;        // which fills half a vector at most
constexpr int64_t kShortTotal = 32;     // cheaper to turn than to sum across
constexpr int64_t kUncachedBytes = 16 << 20;

int64_t Ceil(int64_t a, int64_t b) { return a <= b ? 1 : (a + b - 1) / b; }

}  // namespace

template <typename Visitor>
void Group::EachRead(int step, Visitor visit) const {
  for (const int* sink = info_.sinks[steps_[step].loop]; *sink >= 0; ++sink) {
    if (operands_[*sink].step != step) continue;
    for (const int* read = info_.slots[*sink].reads; *read >= 0; ++read) {
      const Operand& operand = operands_[*read];
      const bool lost =
          info_.slots[*read].role == Role::kKeep && !Writes(*read);
      if (operand.bound && !lost && Reaches(operand, *steps_[step].domain))
        visit(*read);
    }
  }
}

bool Group::Take(int first, int end) {
  first_ = first, end_ = end;
  space_ = *steps_[first].domain;
  bool consistent = true;
  std::fill_n(whole_, kMaxRank, false);
  for (int step = first + 1; step < end; ++step) {
    for (int d = 0; d < kMaxRank; ++d) {
      const int64_t extent = (*steps_[step].domain)[d];
      if (extent == space_[d]) continue;
      consistent &= Smaller(extent, space_[d]) == 1;
      space_.of[d] = Larger(space_[d], extent);
      whole_[d] = true;
    }
  }
  for (axes_ = kMaxRank; axes_ > 0 && space_[axes_ - 1] == 1;) --axes_;
  count_ = space_.Count();
  for (int s = 0; s < info_.slot_count; ++s)
    views_[s].used = Writes(s) && info_.slots[s].role != Role::kKeep;
  for (int step = first; step < end; ++step) {
    EachRead(step, [&](int s) {
      views_[s].used = true;
      if (!Writes(s)) return;
      for (int d = 0; d < axes_; ++d)
        whole_[d] |= operands_[s].shape[d] != space_[d];
      consistent &= operands_[s].dtype == info_.slots[s].registers;
    });
  }
  if (end - first == 1) return true;
  if (!consistent || count_ == 0) return false;

  // Only the innermost run of whole axes is summed in registers.
  int64_t tile = 1, chain = 1, inner = 1;
  bool innermost = true;
  for (int d = 0; d < axes_; ++d) {
    innermost &= whole_[d] || space_[d] == 1;
    (whole_[d] ? tile : inner) *= whole_[d] || tile == 1 ? space_[d] : 1;
    if (whole_[d] && !innermost) chain *= space_[d];
  }
  const bool few = count_ < 8 * tile;
  tile *= Smaller(inner, kNarrowestTile);
  return chain <= 4 * kLongestChain &&
         (tile <= 4 * kTile || (tile <= kLargestTile && !few));
}

// Drops axes of extent 1, and merges neighbours that every slot walks as one.
void Group::MergeAxes() {
  rank_ = 0;
  for (int d = 0; d < axes_; ++d) {
    if (space_[d] == 1) continue;
    const int last = rank_ - 1;
    bool merges = rank_ > 0 && whole_[d] == whole_[last];
    for (int step = first_; merges && step < end_; ++step)
      merges = Covers(step, last) == ((*steps_[step].domain)[d] != 1);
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

// Puts first the axis that vectors should run along: the one that needs the
// fewest copies, unless that is a short row with a total.
void Group::ChooseVectorAxis() {
  bool totals = whole_[0];
  for (int s = 0; s < info_.slot_count; ++s)
    totals |= views_[s].used && Writes(s) && Reduces(s, 0);
  const bool short_totals = totals && extents_[0] < kShortTotal;
  int best = 0;
  int64_t least = INT64_MAX;
  for (int d = 0; d < rank_; ++d) {
    int64_t cost = d == 0 && short_totals ? 4 * count_ : 0, chain = 1;
    for (int s = 0; s < info_.slot_count; ++s) {
      const int64_t step = views_[s].steps[d];
      const Role role = info_.slots[s].role;
      if (!views_[s].used || step == 0 || step == 1 || role == Role::kTable ||
          (operands_[s].internal && Writes(s)))
        continue;
      // Random bits cannot be copied into place, and are slow to draw apart.
      cost += operands_[s].shape.Count() * (role == Role::kIndex ? 16 : 1);
    }
    for (int e = 0; e < rank_; ++e)
      chain *= e != d && whole_[e] ? extents_[e] : 1;
    const bool fits = extents_[d] >= 64 && chain <= 4 * kLongestChain;
    if (cost < least && (d == 0 || fits)) best = d, least = cost;
  }
  const auto turn = [best](auto* items) {
    std::rotate(items, items + best, items + best + 1);
  };
  turn(source_), turn(whole_), turn(extents_);
  for (int s = 0; s < info_.slot_count; ++s) {
    if (views_[s].used) turn(views_[s].steps);
  }
}

void Group::Cut(int threads) {
  bool open[kMaxRank] = {};  // axes that are reduced, but may be cut
  bool any_open = false;
  for (int s = 0; s < info_.slot_count; ++s) {
    for (int d = 0; views_[s].used && d < rank_; ++d) {
      if (Writes(s) && Reduces(s, d) && !whole_[d]) open[d] = any_open = true;
      if (d > 0 && views_[s].steps[d] == 1 && !operands_[s].internal &&
          std::abs(views_[s].steps[0]) > 1)
        across_ = d;
    }
  }
  // Short rows are joined, which shortens their chains.
  const int64_t longest = kLongestChain * (extents_[0] <= kShortRow ? 16 : 1);
  const auto grow = [&](int64_t* size,
                        const int64_t* limit,
                        int64_t volume,
                        int64_t narrowest) {
    int64_t chain = 1;
    for (int d = 0; d < rank_; ++d) {
      int64_t others = 1;
      for (int e = 0; e < rank_; ++e) others *= e == d ? 1 : size[e];
      int64_t wanted = Larger(volume / others, d == 0 ? narrowest : 1);
      if (d > 0 && open[d]) wanted = Smaller(wanted, longest / chain);
      // Equal pieces balance the threads, and whole vectors need no masks.
      if (wanted < limit[d] && wanted > 1)
        wanted = Ceil(limit[d], Ceil(limit[d], wanted));
      if (d == 0) wanted = Ceil(wanted, 64) * 64;
      size[d] = Smaller(limit[d], Larger(size[d], wanted));
      if (d > 0 && open[d]) chain *= size[d];
    }
  };
  // Each task takes enough of the open axes to keep the partial totals small.
  int64_t reserved = 1;
  for (int d = 0; d < rank_; ++d) {
    tile_[d] = whole_[d]      ? extents_[d]
               : d == across_ ? Smaller(extents_[d], 64)
                              : 1;
    task_[d] = open[d] ? Larger(tile_[d],
                                Smaller(extents_[d], Larger(64 / reserved, 1)))
                       : tile_[d];
    if (open[d]) reserved *= task_[d];
  }
  if (any_open) {
    grow(task_,
         extents_,
         std::clamp<int64_t>(count_ / 32, 8 * kTile, 64 * kTile),
         kTile / 4);
  } else {
    grow(task_,
         extents_,
         threads == 1 ? count_ : count_ / (8 * threads),
         kTile / 4);
  }
  if (end_ - first_ == 1 && across_ < 0) {
    std::copy_n(task_, rank_, tile_);
  } else {
    grow(tile_, task_, kTile, across_ < 0 ? kNarrowestTile : 64);
  }
  for (int d = 0; d < rank_; ++d) tasks_[d] = Ceil(extents_[d], task_[d]);
}

// Whether several steps would each have to copy an input.
bool Group::IsWorthFetching(int s) const {
  const int64_t step = views_[s].steps[0];
  if (info_.slots[s].role != Role::kInput || step == 0 || step == 1)
    return false;
  int readers = 0;
  for (int number = first_; number < end_; ++number) {
    bool reads = false;
    EachRead(number, [&](int read) { reads |= read == s; });
    readers += reads;
  }
  return readers > 1;
}

// Gives a slot its memory, and its steps in bytes.
void Group::Place(int s) {
  Operand& operand = operands_[s];
  const SlotInfo& slot = info_.slots[s];
  View& view = views_[s];
  const bool written = Writes(s);
  fetches_ |= view.fetched = IsWorthFetching(s);
  view.local =
      view.fetched || (written && operand.internal &&
                       (operand.last_read < end_ || slot.role == Role::kKeep));
  view.bytes = written && !view.local
                   ? operand.shape.Count() * SizeOf(operand.dtype)
                   : 0;
  view.written = view.bytes >= kUncachedBytes && operand.last_read < 0
                     ? Mode::kStream
                     : Mode::kDense;
  view.parts = 0;
  if (written && operand.internal && !view.local)
    operand.data = static_cast<char*>(call_->Scratch(view.bytes));
  view.data = operand.data;
  view.dtype = operand.dtype;
  std::fill_n(view.task_steps, rank_, 0);

  int reduced = 0, inner = -1;
  int64_t parts = 1;
  for (int d = rank_ - 1; written && slot.role == Role::kReduce && d >= 0;
       --d) {
    if (Covers(operand.step, d)) inner = d;
    if (Reduces(s, d)) ++reduced, parts *= tasks_[d];
  }
  if (reduced > 0) {
    const bool rows = Reduces(s, inner);
    const DType stored =
        slot.storage == DType::kUndefined ? slot.registers : slot.storage;
    const bool joined = extents_[inner] <= kShortRow && count_ > kNarrowestTile;
    const bool once = rows && reduced == 1 && !joined &&
                      tile_[inner] == task_[inner] && tile_[inner] <= kStaged &&
                      (parts == 1 || stored == slot.registers);
    view.written = once ? Mode::kOnce : rows ? Mode::kAcross : Mode::kAlong;
    // Totals in memory need to be dense, and of the registers' type.
    const bool direct = once ? stored == operand.dtype
                             : operand.dtype == slot.registers &&
                                   IsDense(operand) &&
                                   (rows || view.steps[inner] == 1);
    if (!view.local && (parts > 1 || !direct))
      view.parts = parts, view.dtype = slot.registers;
  }

  int64_t bytes = slot.role == Role::kIndex ? 1 : SizeOf(view.dtype);
  if (!view.local && view.parts == 0) {
    for (int d = 0; d < rank_; ++d) view.steps[d] *= bytes;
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
    if (view.local) scratch_bytes_ += (bytes + 63) / 64 * 64;
    if (!view.local) view.data = static_cast<char*>(call_->Scratch(bytes));
  }
  if (!view.local && Accumulates(view.written))
    FillIdentity(view.data, view.bytes, slot.registers, slot.op);
}

void Group::PlanMember(int step) {
  Member& member = members_[step - first_];
  member.loop = steps_[step].loop, member.rank = 0, member.staged = false,
  member.joined = 1, member.upcoming = -1;
  for (int d = 0; d < rank_; ++d) {
    if (Covers(step, d)) member.axes[member.rank++] = d;
  }
  // The second axis gives the rows of a block, so it should be the one that
  // tiles span most.
  for (int k = 2; k < member.rank; ++k) {
    if (tile_[member.axes[1]] < 4 &&
        tile_[member.axes[k]] > tile_[member.axes[1]])
      std::swap(member.axes[1], member.axes[k]);
  }
  for (int k = 2; k < member.rank && !fetches_; ++k) {
    if (member.axes[k] == across_) std::swap(member.axes[1], member.axes[k]);
  }

  Use* uses = UsesOf(step - first_);
  for (int s = 0; s < info_.slot_count; ++s) {
    uses[s] = {Missing(info_.slots[s].role), false, DType::kUndefined};
  }
  const auto use = [&](int s, bool written) {
    const View& view = views_[s];
    const SlotInfo& slot = info_.slots[s];
    const int64_t columns = member.rank > 0 ? view.steps[member.axes[0]] : 0;
    const int64_t rows = member.rank > 1 ? view.steps[member.axes[1]] : 0;
    const Mode mode = written        ? view.written
                      : columns == 0 ? Mode::kSame
                                     : Mode::kDense;
    uses[s] = {
        {nullptr, rows, columns, mode, &operands_[s]}, true, DType::kUndefined};
    if (slot.role == Role::kIndex || slot.role == Role::kTable ||
        mode >= Mode::kAlong)
      return;
    const DType wanted =
        slot.storage == DType::kUndefined ? slot.registers : slot.storage;
    if (view.dtype != wanted || (columns != 0 && columns != SizeOf(wanted)))
      uses[s].staged = wanted, member.staged = true;
  };
  EachRead(step, [&](int s) { use(s, false); });
  for (const int* sink = info_.sinks[member.loop]; *sink >= 0; ++sink) {
    if (views_[*sink].used && operands_[*sink].step == step) use(*sink, true);
  }
  if (member.rank > 1 && count_ > kNarrowestTile) JoinShortRows(step - first_);
  int64_t staging = 0;
  for (int s = 0; member.staged && s < info_.slot_count; ++s)
    staging += kStaged * SizeOf(uses[s].staged);
  staging_bytes_ = Larger(staging_bytes_, staging);
}

// Runs many short rows as one, to fill the vectors. A slot whose rows do not
// follow one another in memory is copied into that form.
void Group::JoinShortRows(int number) {
  Member& member = members_[number];
  Use* uses = UsesOf(number);
  const int64_t columns = extents_[member.axes[0]];
  if (columns >= 4 * kShortRow || tile_[member.axes[0]] < columns ||
      tile_[member.axes[1]] < 32)
    return;
  const auto follows = [&](const Use& use) {
    return !use.placed ||
           use.access.row_step == columns * use.access.column_step;
  };
  for (int s = 0; s < info_.slot_count; ++s) {
    const Role role = info_.slots[s].role;
    const bool fixed = role == Role::kIndex || role == Role::kTable;
    const bool across = uses[s].placed && uses[s].access.mode >= Mode::kAcross;
    // One that is the same for every row is copied just once, which pays for
    // longer rows too.
    const bool costly =
        across || (!follows(uses[s]) && uses[s].access.row_step != 0);
    if ((fixed && !follows(uses[s])) ||
        (uses[s].placed && uses[s].access.mode == Mode::kOnce) ||
        (costly && columns > kShortRow))
      return;
  }
  member.joined = columns <= 4 ? 64 : columns <= kShortRow ? 32 : 16;
  member.staged = true;
  for (int s = 0; s < info_.slot_count; ++s) {
    const bool across = uses[s].placed && uses[s].access.mode == Mode::kAcross;
    if (uses[s].staged == DType::kUndefined && (across || !follows(uses[s])))
      uses[s].staged = views_[s].dtype;
  }
}

// Memory is idle while later steps pass over a tile, so they fetch the next.
void Group::PlanFetches() {
  int number = end_ - first_;
  for (int s = 0; s < info_.slot_count; ++s) {
    const Operand& operand = operands_[s];
    if (!views_[s].used || info_.slots[s].role != Role::kInput ||
        operand.shape.Count() != count_ || !IsDense(operand))
      continue;
    while (--number >= 0 && members_[number].rank < rank_) {
    }
    if (number < 0) return;
    members_[number].upcoming = s;
  }
}

void Group::Plan(int threads) {
  MergeAxes();
  across_ = -1, fetches_ = false;
  if (count_ <= kTile / 2) {
    for (int d = 0; d < rank_; ++d)
      task_[d] = tile_[d] = extents_[d], tasks_[d] = 1;
  } else {
    if (rank_ > 1) ChooseVectorAxis();
    Cut(threads);
  }
  scratch_bytes_ = staging_bytes_ = 0;
  for (int s = 0; s < info_.slot_count; ++s) {
    if (views_[s].used) Place(s);
  }
  for (int step = first_; step < end_; ++step) PlanMember(step);
  if (end_ - first_ > 1 && count_ > 16 * kTile && rank_ == 2 && !fetches_ &&
      tile_[0] == extents_[0])
    PlanFetches();
}

}  // namespace opgen::cpu
