#include "report/method.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"
#include "base/units.h"
#include "common/text.h"
#include "evaluate/findings.h"
#include "evaluate/latency_relay.h"
#include "evaluate/wording.h"
#include "report/labels.h"

namespace pqfeed {
namespace {

std::string DescribeHost(const Machine& machine) {
  return Cat(machine.ranks > 1 ? Cat(FormatCount(machine.ranks, "rank"), " on ",
                                     FormatCount(machine.hosts, "host"), ", ")
                               : "",
             FormatCount(machine.cores, "core"), " (", machine.cpu, "), ",
             FormatBytes(machine.memory_bytes), " of memory", machine.hosts > 1 ? " in all" : "",
             machine.kernel.empty() ? "" : ", ", machine.kernel);
}

std::string DescribeStorage(const Case& measured) {
  const StorageFacts& storage = measured.storage;
  if (storage.own_server) {
    return Cat(
        measured.backend, " is SeaweedFS on the same cores, over loopback, with its files ",
        storage.keeps_page_cache() ? "left in" : "evicted from", " the page cache",
        storage.distant
            ? fmt::format(
                  ", behind a relay that delays each answer by {:g} ms, limits a connection to {} "
                  "MiB/s and makes one request in {} slower by a factor of {:g}",
                  LatencyRelay::kFirstByteSeconds * 1e3, LatencyRelay::kBytesPerSecond / kMiB,
                  LatencyRelay::kSlowOneIn, LatencyRelay::kSlowFactor)
            : "");
  }
  if (storage.file_system.empty() || storage.io_mode == storage.file_system) {
    return storage.file_system.empty() ? "" : measured.backend + " is S3";
  }
  return Cat(
      measured.backend, " is ", storage.file_system,
      storage.in_memory ? ", which is judged as memory and decides only if it is the only backend"
      : storage.io_mode == "direct" ? ", read with O_DIRECT"
      : storage.keeps_page_cache()  ? ", with the page cache kept"
                                    : ", with the page cache evicted",
      storage.page_cache == "map"
          ? ", and copied from mappings, which takes less CPU than a network file system allows"
          : "");
}

std::string DescribeDataset(const DatasetFacts& dataset) {
  return Cat(
      !dataset.rewrite.empty() ? "a rewritten sample, " : (dataset.generated ? "generated, " : ""),
      FormatCount(dataset.files, "file"), ", ", FormatCount(dataset.rows, "sample"), " of ",
      FormatBytes(dataset.sample_bytes),
      dataset.group_rows == 0
          ? ""
          : Cat(", ", GroupThousands(dataset.group_rows), "-row groups, ",
                dataset.compression == "none" ? "uncompressed" : dataset.compression, ", ",
                FormatBytes(dataset.stored_bytes)));
}

std::string DescribeWorkload(const Case& measured) {
  const Target& target = measured.target;
  return Cat(DemandName(measured), ", batches of ", GroupThousands(target.batch_size),
             target.order.empty()
                 ? ""
                 : Cat(", ", target.order, ", ", FormatCount(target.workers, "worker"),
                       " and a prefetch of ", target.prefetch, " per accelerator"));
}

std::string DescribeVerification(const Case& measured) {
  const Json& verify = measured.ResultOf(Task::Kind::kVerify);
  if (verify.is_null() || measured.samples_differ()) {
    return verify.is_null()
               ? "nothing"
               : "the readers differ: " + verify.at("mismatch").at("message").get<std::string>();
  }
  std::vector<std::string> parts;
  for (const Json& reader : verify.at("readers")) {
    parts.push_back(
        Cat(reader.at("reader").get<std::string>(), " on ", GroupThousands(reader.at("samples"))));
  }
  return Cat(FormatList(parts), " of ", FormatCount(verify.at("samples_total"), "sample"));
}

/// By topic. A fact may be empty.
Cells FactsOf(const Record& record) {
  Cells facts = {{"Host:", DescribeHost(record.machine)}};
  for (const Case& measured : record.cases) {
    facts.insert(facts.end(),
                 {{"Storage:", DescribeStorage(measured)},
                  {"Dataset:", DescribeDataset(measured.dataset)},
                  {"Demand:", DescribeWorkload(measured)},
                  {"Compared, in order and bit for bit:", DescribeVerification(measured)}});
  }
  for (const Check& rule :
       record.cases.front().target.workload.empty() ? std::vector<Check>() : MlperfRules(record)) {
    facts.emplace_back(Cat("MLPerf asks for ", rule.name, ";"),
                       Cat(*rule.met ? "met" : "not met", ": ", rule.evidence));
  }
  std::vector<std::string> versions;
  versions.reserve(record.versions.size());
  for (const auto& [name, version] : record.versions) {
    versions.push_back(name == "mpi" ? version : Cat(name, " ", version));
  }
  facts.insert(facts.end(),
               {{"Versions:", Join(versions, ", ")}, {"Measured:", record.started.substr(0, 10)}});
  return facts;
}

/// Each fact once under its topic, with the records that it holds for unless that is all.
Document::List FactList(const std::vector<Record>& records) {
  std::vector<Cells> facts(records.size());
  std::ranges::transform(records, facts.begin(), FactsOf);
  Document::List list;
  Cells seen;
  for (const Cells& own : facts) {
    for (const auto& fact : own) {
      if (fact.second.empty() || std::ranges::count(seen, fact) > 0) {
        continue;
      }
      seen.push_back(fact);
      std::vector<std::string> names;
      for (size_t i = 0; i < records.size(); ++i) {
        names.insert(names.end(), std::min<size_t>(1, std::ranges::count(facts[i], fact)),
                     records[i].name);
      }
      auto item = std::ranges::find(list.items, fact.first, &Document::Paragraph::lead);
      std::string& text =
          (item == list.items.end() ? list.items.emplace_back(fact.first) : *item).text;
      text = Cat(text.substr(0, text.size() - 1), text.empty() ? "" : "; ", fact.second,
                 names.size() < records.size() ? Cat(" (", Join(names, ", "), ")") : "", ".");
    }
  }
  return list;
}

Document::Command CommandOf(const Record& record, const std::vector<std::string>& arguments) {
  const uint64_t ranks = record.machine.ranks;
  return {Cat(ranks > 1 ? Cat("mpirun -n ", ranks, " ") : "", "pqfeed ", ShellCommand(arguments))};
}

}  // namespace

Document::Blocks Method(const Assessment& assessment) {
  const std::vector<Record>& records = assessment.records();
  Document::Blocks blocks = {
      Document::Heading{"Limits and method"},
      Document::Paragraph{
          "",
          "This is not an MLPerf result. Caches below the client, in a hypervisor, an array or a "
          "server, are beyond pqfeed's control and may have served some reads."},
      FactList(records)};
  const auto add = [&](const std::string& lead, const std::string& text,
                       const Document::Command& command) {
    blocks.insert(blocks.end(), {Document::Paragraph{lead, text}, command});
  };
  if (assessment.plan()) {
    add("", "One command measured and wrote this page:",
        CommandOf(records.front(), assessment.plan()->arguments));
  }
  for (const Record& record : records) {
    if (!record.single_run) {
      add(record.name.empty() ? "" : record.name + ":",
          record.description.empty() ? "To reproduce it:" : record.description,
          CommandOf(record, record.arguments));
    }
  }
  const Record& record = records.front();
  const Case& first = record.cases.front();
  if (records.size() == 1 && !record.single_run && !first.target.workload.empty() &&
      Indicative(record)) {
    const uint64_t files = FullSizeFiles(record);
    add("",
        Cat("For a full-size run, on ", FormatCount(files, "file"), " (",
            FormatBytes(Ratio(FileBytes(first), first.dataset.files) * files), ")",
            first.dataset.generated ? ":" : " that you supply:"),
        CommandOf(record, FullSizeArguments(record)));
  }
  return blocks;
}

}  // namespace pqfeed
