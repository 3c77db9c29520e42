// A thread's part of a tile, and the moves between global memory, shared memory
// and registers that are the same for every nest.
#pragma once

#include "opgen/runtime/gpu/access.h"

namespace opgen::gpu {

// A vector within a tile. `count` of its lanes lie inside the tensors.
struct Position {
  uint32_t column, row;
  int count;

  OPGEN_INLINE int64_t Offset(const View& view) const {
    return column * view.lane_stride + row * view.row_stride;
  }
};

template <int N>
struct Cell {
  OPGEN_INLINE Cell(const Grid& grid, uint64_t number)
      : grid(grid),
        member(threadIdx.x & ((1 << grid.team_shift) - 1)),
        rest(number) {
    x = TakeDigit(&rest, grid.counts[0]);
    y = TakeDigit(&rest, grid.counts[1]);
    const int64_t width = grid.width.value * N, height = grid.height;
    columns = Smaller(width, grid.columns - x * width);
    // A team beyond the last cell has no elements, but still meets barriers.
    rows = number < grid.cells ? Smaller(height, grid.rows - y * height) : 0;
  }

  OPGEN_INLINE int64_t Origin(const View& view) const {
    int64_t offset = x * view.cell_strides[0] + y * view.cell_strides[1];
    uint64_t left = rest;
#pragma unroll 1
    for (int d = 2; d < grid.rank; ++d)
      offset += TakeDigit(&left, grid.counts[d]) * view.cell_strides[d];
    return offset;
  }

  // What is the same for every row is taken `once`, at the first.
  OPGEN_INLINE Position At(int trip, bool once = false) const {
    uint32_t row = member + (trip << grid.team_shift);
    const uint32_t column = TakeDigit(&row, grid.width) * N;
    if (once) row = 0;
    const int left = columns - static_cast<int>(column);
    return {column, row, row < rows ? Smaller(N, left) : 0};
  }

  OPGEN_INLINE bool Leads() const { return (member & grid.peers) == 0; }

  const Grid& grid;
  uint32_t member, rows;
  int columns;
  int64_t x, y;
  uint64_t rest;
};

// A thread's vector in shared memory. The block's threads take turns piece by
// piece, so that a warp's accesses meet no bank twice.
struct Spot {
  OPGEN_INLINE char* Byte(int number, uint32_t thread = threadIdx.x) const {
    const int piece = Smaller(bytes, kPiece);
    return SharedMemory() + (start + thread * piece + number % kPiece +
                             number / kPiece * kPiece * blockDim.x);
  }

  int start, bytes;
};

template <typename S, int N>
OPGEN_INLINE Vec<RegisterOf<S>, N> ReadShared(int start) {
  constexpr int kBytes = Pack<S, N>::kBytes;
  Pack<S, N> pack;
  uint32_t* words = pack.words;
  const Spot spot{start, kBytes};
  if constexpr (kBytes >= kPiece) {
#pragma unroll
    for (int i = 0; i < pack.kWords; i += 4) {
      const uint4 x = *reinterpret_cast<const uint4*>(spot.Byte(4 * i));
      words[i] = x.x, words[i + 1] = x.y, words[i + 2] = x.z;
      words[i + 3] = x.w;
    }
  } else if constexpr (kBytes == 8) {
    const uint2 x = *reinterpret_cast<const uint2*>(spot.Byte(0));
    words[0] = x.x, words[1] = x.y;
  } else {
    static_assert(kBytes == 4);
    words[0] = *reinterpret_cast<const uint32_t*>(spot.Byte(0));
  }
  return Widen(pack);
}

template <typename R, int N>
OPGEN_OUT_OF_LINE Vec<R, N> ReadSharedAs(DType dtype, int start) {
  return Dispatch(dtype, [start](auto stored) {
    return Cast<R>(ReadShared<decltype(stored), N>(start));
  });
}

template <typename R, int N>
OPGEN_INLINE void WriteShared(int start, Vec<R, N> x) {
  const Pack<R, N> pack = Narrow<R>(x);
  const Spot spot{start, Pack<R, N>::kBytes};
  if constexpr (Pack<R, N>::kBytes >= kPiece) {
#pragma unroll
    for (int i = 0; i < pack.kWords; i += 4)
      *reinterpret_cast<uint4*>(spot.Byte(4 * i)) = PieceAt(pack.words + i);
  } else {
    WriteShort(spot.Byte(0), pack);
  }
}

template <typename R, int N>
OPGEN_OUT_OF_LINE void WriteGlobalAs(
    DType dtype, char* to, int64_t stride, int count, bool wide, Vec<R, N> x) {
  Dispatch(dtype, [=](auto stored) {
    WriteGlobal<decltype(stored)>(to, stride, count, wide, x);
  });
}

// Elements this short cannot be copied asynchronously, so all are loaded before
// any is awaited. They fit in one piece.
template <typename T, int N>
OPGEN_INLINE void MoveLanes(Spot spot,
                            const char* from,
                            int64_t stride,
                            int count) {
  T lanes[N] = {};
  OPGEN_EACH_LANE(i) {
    if (i < count) lanes[i] = *reinterpret_cast<const T*>(from + i * stride);
  }
  OPGEN_EACH_LANE(i) {
    if (i < count) reinterpret_cast<T*>(spot.Byte(0))[i] = lanes[i];
  }
}

// The way in for strided and misaligned vectors, and for a row's last.
template <int N>
OPGEN_OUT_OF_LINE void FetchLanes(
    Spot spot, const char* from, int64_t stride, int count, int size) {
  if (size == 2) return MoveLanes<uint16_t, N>(spot, from, stride, count);
  if (size == 1) return MoveLanes<uint8_t, N>(spot, from, stride, count);
#pragma unroll 1
  for (int lane = 0; lane < count; ++lane, from += stride) {
    char* to = spot.Byte(lane * size);
    size == 8 ? StartCopy<8>(to, from) : StartCopy<4>(to, from);
  }
}

// Starts copying an input's vectors for the trips from `first` to `end`.
template <int N>
OPGEN_INLINE void Fetch(const Cell<N>& cell,
                        const View& view,
                        int first,
                        int end) {
  const bool once = view.trip_bytes == 0;
  const char* origin = view.data + cell.Origin(view);
  Spot spot{view.shared, view.same ? view.size : view.size * N};
  if (once) end = 1;
  // The usual case needs no position for each trip.
  if (view.trip_stride != 0 && cell.At(end - 1).count == N) {
    const char* from = origin + cell.At(first).Offset(view);
    char* to = Spot{spot.start, kPiece}.Byte(0);
#pragma unroll 1
    for (; first < end;
         ++first, from += view.trip_stride, to += view.trip_bytes) {
      view.streamed ? StartCopy<kPiece, true>(to, from)
                    : StartCopy<kPiece>(to, from);
    }
  }
#pragma unroll 1
  for (int trip = first; trip < end; ++trip, spot.start += view.trip_bytes) {
    const Position at = cell.At(trip, once);
    const char* from = origin + at.Offset(view);
    if (at.count < N || !view.wide) {
      const int count = view.same ? Smaller(at.count, 1) : at.count;
      FetchLanes<N>(spot, from, view.lane_stride, count, view.size);
    } else if (spot.bytes == kPiece && view.streamed) {
      StartCopy<kPiece, true>(spot.Byte(0), from);
    } else if (spot.bytes == 8) {
      StartCopy<8>(spot.Byte(0), from);
    } else if (spot.bytes == 4) {
      StartCopy<4>(spot.Byte(0), from);
    } else {
#pragma unroll 1
      for (int byte = 0; byte < spot.bytes; byte += kPiece)
        StartCopy<kPiece>(spot.Byte(byte), from + byte);
    }
  }
}

// Adds a thread's lanes to its total, which is one element or a vector.
template <Combine kOp, typename R, int N>
OPGEN_OUT_OF_LINE void AddTotal(Spot spot, bool first, Vec<R, N> x) {
  if (spot.bytes == sizeof(R)) {
    R total = first ? Identity<R>(kOp) : ReadElement<R>(spot.Byte(0));
    OPGEN_EACH_LANE(i) total = Combined<kOp>(total, x.v[i]);
    return WriteElement(spot.Byte(0), total);
  }
  if (!first) {
    const auto before = ReadShared<R, N>(spot.start);
    OPGEN_EACH_LANE(i) x.v[i] = Combined<kOp>(before.v[i], x.v[i]);
  }
  WriteShared(spot.start, x);
}

// Combines the totals of threads that are peers, so that each has the result,
// and stores the first `count` lanes of it. All of a block's threads call this.
template <Combine kOp, typename R>
OPGEN_OUT_OF_LINE void ShareTotal(
    Spot spot, int peers, DType dtype, char* to, int64_t stride, int count) {
  using Shuffled = std::conditional_t<std::is_same_v<R, bool>, int, R>;
  const uint32_t warps = peers & -kWarp;
#pragma unroll 1
  for (int byte = 0; byte < spot.bytes; byte += sizeof(R), to += stride) {
    R total = ReadElement<R>(spot.Byte(byte));
#pragma unroll
    for (int bit = 1; bit < kWarp; bit *= 2) {
      if (!(peers & bit)) continue;
      const R other = __shfl_xor_sync(~0u, Shuffled(total), bit);
      total = Combined<kOp>(total, other);
    }
    if (warps != 0) {
      WriteElement(spot.Byte(byte), total);
      __syncthreads();  // every warp's total is written
      const uint32_t leader = threadIdx.x & ~warps;
      total = ReadElement<R>(spot.Byte(byte, leader));
#pragma unroll 1
      for (uint32_t step = warps & -warps, n = step; n <= warps; n += step) {
        const R other = ReadElement<R>(spot.Byte(byte, leader + n));
        total = Combined<kOp>(total, other);
      }
      __syncthreads();  // and read
    }
    WriteElement(spot.Byte(byte), total);
    if (count-- > 0) WriteAs(dtype, to, total);
  }
}

// Zeroes the sums across cells, or at the end stores them as the team's part.
template <int N>
OPGEN_INLINE void MoveSums(const Grid& grid, const View& view, bool store) {
  const Cell<N> cell(grid, 0);
  const int64_t team =
      (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) >> grid.team_shift;
  Spot spot{view.shared, view.size * N};
#pragma unroll 1
  for (int trip = 0; trip < grid.trips; ++trip, spot.start += view.trip_bytes) {
    const Position at = cell.At(trip);
    char* to = view.data + team * view.table_stride + at.Offset(view);
#pragma unroll 1
    for (int byte = 0; byte < at.count * view.size; byte += 4) {
      auto* word = reinterpret_cast<uint32_t*>(spot.Byte(byte));
      *(store ? reinterpret_cast<uint32_t*>(to + byte) : word) =
          store ? *word : 0;
    }
  }
}

}  // namespace opgen::gpu
