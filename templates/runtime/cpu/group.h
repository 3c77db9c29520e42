// Steps of a nest that share tiles form a group. A group's index space is cut
// into tasks for the threads, and a task into tiles that stay in cache while
// each step passes over them. The cuts that decide a sum's order depend on the
// shapes alone, so results are the same for any number of threads.
#pragma once

#include "opgen/runtime/cpu/block.h"
#include "opgen/runtime/cpu/memory.h"

namespace opgen::cpu {

// Sizes in elements.
constexpr int64_t kTile = 4096;  // fits the first-level cache, with temporaries
constexpr int64_t kStaged = 4096;

inline bool Accumulates(Mode mode) {
  return mode == Mode::kAlong || mode == Mode::kAcross;
}

inline bool IsDense(const Operand& operand) {
  int64_t stride = 1;
  for (int d = 0; d < operand.rank; stride *= operand.shape[d++]) {
    if (operand.shape[d] != 1 && operand.strides[d] != stride) return false;
  }
  return true;
}

// A slot that is not at hand: it is not written, and reads as zeros.
inline Access Missing(Role role) {
  alignas(64) static char zeros[kZeroColumns * sizeof(double)];
  return {role == Role::kIndex ? nullptr : zeros, 0, 0, Mode::kOff, nullptr};
}

class Group {
 public:
  Group(Call* call,
        const NestInfo& info,
        const LoopFunction* loops,
        Binder* arguments,
        int steps)
      : call_(call),
        info_(info),
        loops_(loops),
        operands_(arguments->operands),
        scalars_(arguments->scalars),
        steps_(arguments->steps),
        views_(info.slot_count),
        members_(steps),
        uses_(info.slot_count * steps) {}

  // Takes the steps [first, end). Says whether they can share tiles, and gain
  // by it. A single step can always be run.
  bool Take(int first, int end);
  void Run();

 private:
  // A slot on the group's merged axes.
  struct View {
    bool used;
    bool local;    // lives in a thread's scratch memory, one tile at a time
    bool fetched;  // a local copy of an input, made before each tile's steps
    Mode written;
    DType dtype;
    char* data;
    int64_t steps[kMaxRank];  // in bytes, for each element
    int64_t
        task_steps[kMaxRank];  // likewise for each task, between partial totals
    int64_t scratch;           // where a local view starts
    int64_t bytes;
    int64_t parts;  // of partial totals; 0 where the result is written directly
  };

  // A step.
  struct Member {
    int loop;
    int rank;
    int axes[kMaxRank + 2];  // those that it covers: columns, rows, the rest
    bool staged;             // whether any slot is copied for it
    int joined;              // how many short rows it runs as one
    int upcoming;            // the slot whose next tile it fetches, or -1
  };

  // How a step uses a slot.
  struct Use {
    Access access;
    bool placed;   // whether its data follows the tile
    DType staged;  // the dtype of its copy, if the loop cannot use it as it is
  };

  bool Writes(int s) const {
    return first_ <= operands_[s].step && operands_[s].step < end_;
  }
  bool Covers(int step, int d) const {
    return (*steps_[step].domain)[source_[d]] != 1;
  }
  bool Reduces(int s, int d) const {
    return info_.slots[s].role == Role::kReduce &&
           Covers(operands_[s].step, d) && views_[s].steps[d] == 0;
  }
  Use* UsesOf(int number) const { return &uses_[number * info_.slot_count]; }

  // Planning, in plan.cc.
  template <typename Visitor>
  void EachRead(int step, Visitor visit) const;
  void MergeAxes();
  void ChooseVectorAxis();
  void Cut(int threads);
  bool IsWorthFetching(int s) const;
  void Place(int s);
  void PlanMember(int step);
  void JoinShortRows(int number);
  void PlanFetches();
  void Plan(int threads);

  // Running, in driver.cc.
  void RunEmpty();
  void RunTasks(int64_t begin, int64_t end);
  void Fetch(int s, const int64_t* origin, const int64_t* size, char* scratch);
  void RunMember(int number,
                 const int64_t* origin,
                 const int64_t* size,
                 const int64_t* task,
                 char* scratch,
                 Access* slots);
  void RunStaged(int number, const Block& block, char* scratch);
  void RunJoined(const Member& member, Block block, Access* slots);
  void Finish(int s);

  Call* call_;
  const NestInfo& info_;
  const LoopFunction* loops_;
  Operand* operands_;
  const Scalar* scalars_;
  const Step* steps_;
  int first_, end_;

  Extents space_;
  int64_t count_;
  int axes_;              // of the space, before merging
  bool whole_[kMaxRank];  // axes that no tile may cut, since a later step needs
                          // totals along them
  int rank_;
  int across_;  // the axis along which a transposed operand is dense, or -1
  bool fetches_;
  int source_[kMaxRank];
  int64_t extents_[kMaxRank], task_[kMaxRank], tile_[kMaxRank],
      tasks_[kMaxRank];
  int64_t scratch_bytes_, staging_bytes_;
  bool out_of_range_ = false;
  Buffer<View, 24> views_;
  Buffer<Member, 12> members_;
  Buffer<Use, 192> uses_;
};

}  // namespace opgen::cpu
