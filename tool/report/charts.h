#pragma once

#include <array>

#include "evaluate/assessment.h"
#include "report/document.h"

namespace pqfeed {

constexpr std::array kChartFiles = {"throughput.svg", "timeline.svg", "utilization.svg", "cpu.svg",
                                    "latency.svg"};

// Each is a figure, or no block where there is nothing to draw.

Document::Blocks ThroughputChart(const Assessment& assessment);
/// Throughput over the time of each reader's last runs.
Document::Blocks TimelineChart(const Assessment& assessment);
/// From the capacity search, or from runs that differ in their accelerators.
Document::Blocks UtilizationChart(const Assessment& assessment);
Document::Blocks CpuChart(const Assessment& assessment);
Document::Blocks LatencyChart(const Assessment& assessment);

}  // namespace pqfeed
