// To be included before Highway.

#pragma once

// Each set adds to the time of a build. These are the ones that gain, and the compiler's baseline.
// The kernels also need the length of a vector at compile time, which rules out SVE and RVV.
#define HWY_DISABLED_TARGETS \
  (~(HWY_AVX3_DL | HWY_AVX2 | HWY_SSE2 | HWY_NEON_WITHOUT_AES | HWY_EMU128 | HWY_SCALAR))
// No library is linked: its builds need a newer libgcc than the wheel may.
#define HWY_HEADER_ONLY
#define HWY_DISABLE_PCLMUL_AES
