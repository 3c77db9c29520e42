// The speed and the error of the inline float functions, beside glibc's vector
// functions. docs/speed.md has the command. An argument n tries every n-th float.
#include <chrono>
#include <cstdio>
#include <vector>

#include "opgen/runtime/cpu/math.h"

using namespace opgen::cpu;  // NOLINT
constexpr int N = kVectorBytes / 4;
using V = Vec<float, N>;

template <typename Function>
double Nanoseconds(Function function, float low, float high) {
  std::vector<V> in(256), out(256);
  for (int i = 0; i < 256 * N; ++i) in[i / N].v[i % N] = low + (high - low) * (i * 997 % (256 * N)) / (256 * N);
  double best = 1e9;
  for (int repeat = 0; repeat < 2000; ++repeat) {
    const auto start = std::chrono::steady_clock::now();
    for (int i = 0; i < 256; ++i) out[i] = function(in[i]);
    asm volatile("" : : "r"(out.data()), "r"(in.data()) : "memory");
    best = std::fmin(best, std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best / (256 * N);
}

template <typename Function>
double WorstUlps(Function function, double (*exact)(double), int64_t step) {
  double worst = 0;
  for (int64_t bits = 0; bits < (int64_t{1} << 32); bits += step * N) {
    V x;
    for (int i = 0; i < N; ++i) x.v[i] = BitCast<float>(static_cast<uint32_t>(bits + i * step));
    const V y = function(x);
    for (int i = 0; i < N; ++i) {
      const double wanted = exact(x.v[i]);
      if (y.v[i] == static_cast<float>(wanted) || (std::isnan(wanted) && std::isnan(y.v[i]))) continue;
      const double error = std::fabs(y.v[i] - wanted) / std::ldexp(1, std::max(std::ilogb(wanted), -126) - 23);
      worst = error <= worst ? worst : error == error ? error : opgen::kInfinity;
    }
  }
  return worst;
}

#define REPORT(Name, name, low, high)                                                      \
  std::printf("%-6s %5.2f ulp, %4.1f times as fast on [%s, %s]\n", #name,                              \
              WorstUlps([](V x) { return Name(x); }, [](double x) { return std::name(x); }, step), \
              Nanoseconds([](V x) { return Library_##name(x); }, low, high) /              \
                  Nanoseconds([](V x) { return Name(x); }, low, high), #low, #high)

int main(int count, char** words) {
  const int64_t step = count > 1 ? std::atoi(words[1]) : 1;
  REPORT(Exp, exp, -10, 10);
  REPORT(Exp, exp, -200, 0);  // as in a masked softmax
  REPORT(Expm1, expm1, -10, 10);
  REPORT(Log, log, 0.01, 100);
  REPORT(Log1p, log1p, 0, 10);
  REPORT(Tanh, tanh, -4, 4);
  REPORT(Erf, erf, -4, 4);
}
