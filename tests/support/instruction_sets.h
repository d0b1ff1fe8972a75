#pragma once

#include <gtest/gtest.h>

#include <string>

#include "format/kernels.h"

namespace pqfeed {

/// Runs each test with the kernels of one instruction set.
class WithInstructionSet : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { UseInstructionSet(GetParam()); }
  void TearDown() override { UseInstructionSet(InstructionSets().front()); }
};

}  // namespace pqfeed

#define WITH_EVERY_INSTRUCTION_SET(suite)                                 \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::ValuesIn(InstructionSets()), \
                           [](const auto& test) { return test.param; })
