// Included first in a build outside Paddle's tree. A kernel registered under a
// built-in one's name would replace it, so each name gets a prefix.
#pragma once

#include "paddle/phi/core/kernel_registry.h"

#define OPGEN_REGISTER_KERNEL(                           \
    kind, context, name, backend, layout, function, ...) \
  _PD_REGISTER_KERNEL(::phi::RegType::kind,              \
                      name,                              \
                      backend,                           \
                      context,                           \
                      layout,                            \
                      function,                          \
                      FUNCTION_KERNEL_INSTANTIATION,     \
                      ARG_PARSE_FUNCTOR,                 \
                      PHI_KERNEL,                        \
                      PHI_VARIADIC_KERNEL,               \
                      __VA_ARGS__)

#undef PD_REGISTER_KERNEL
#define PD_REGISTER_KERNEL(name, backend, ...) \
  OPGEN_REGISTER_KERNEL(                       \
      INNER, ::phi::backend##Context, opgen_##name, backend, __VA_ARGS__)

#undef PD_REGISTER_PLUGIN_KERNEL
#define PD_REGISTER_PLUGIN_KERNEL(name, backend, ...) \
  OPGEN_REGISTER_KERNEL(                              \
      OUTER, ::phi::CustomContext, opgen_##name, backend, __VA_ARGS__)
