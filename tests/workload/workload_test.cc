#include "workload/workload.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "base/fail.h"
#include "common/text.h"

namespace pqfeed {
namespace {

Workload FromYaml(const std::string& text) {
  const std::string path = Cat(::testing::TempDir(), "workload-", getpid(), ".yaml");
  std::ofstream(path) << text;
  const std::shared_ptr<void> removal(nullptr, [&](void*) { std::filesystem::remove(path); });
  return LoadWorkload(path);
}

std::string Refusal(const std::string& yaml) {
  try {
    CheckWorkload(FromYaml(yaml));
  } catch (const Error& error) {
    return error.kind() == ErrorKind::kUsage ? error.what() : "another kind of error";
  }
  return "accepted";
}

TEST(Workload, BuiltInsAskForTheSameRate) {
  for (const char* name : {"flux_b200", "flux_mi355"}) {
    const Workload workload = LoadWorkload(name);
    EXPECT_EQ(workload.SampleBytes(), 2'164'832);
    EXPECT_NEAR(static_cast<double>(workload.batch_size) / workload.computation_time, 35.56, 0.01);
    EXPECT_EQ(workload.shuffle(), Shuffle::kFiles);
    EXPECT_TRUE(workload.warnings.empty());
  }
  EXPECT_EQ(LoadWorkload("").shuffle(), Shuffle::kNone);
  EXPECT_EQ(FromYaml("model: x").row_group_size, 1024);
}

TEST(Workload, DlrmReadsFortyOfItsColumns) {
  for (const char* name : {"dlrm_b200", "dlrm_mi355"}) {
    const Workload workload = LoadWorkload(name);
    EXPECT_EQ(workload.columns.size(), 200);
    EXPECT_EQ(workload.SampleBytes(), 761);
    EXPECT_EQ(workload.ColumnsToRead().size(), 40);
    EXPECT_NEAR(static_cast<double>(workload.batch_size) / workload.computation_time, 32.768e6, 1);
    EXPECT_EQ(workload.au, 0.7);
    EXPECT_TRUE(workload.warnings.empty());
  }
  EXPECT_TRUE(FromYaml("dataset: {parquet: {read_mode: row_group}}").warnings.empty());
}

TEST(Workload, KnowsDliosWaysToAskForDirectIo) {
  for (const char* storage :
       {"storage_library: direct", "storage_options: {storage_library: direct}",
        "storage_type: direct_fs", "storage_options: {uri_scheme: direct}"}) {
    const Workload workload = FromYaml(Cat("storage: {", storage, "}"));
    EXPECT_TRUE(DeserializeWorkload(SerializeWorkload(workload)).DirectIo()) << storage;
    EXPECT_TRUE(workload.warnings.empty());
  }
  EXPECT_FALSE(FromYaml("storage: {storage_library: s3dlio}").DirectIo());
}

TEST(Workload, ReadsHydrasDumpAndMerges) {
  const Workload workload = FromYaml(
      "hydra: {base: &base {batch_size: 3, read_threads: 5}}\n"
      "workload: {data_reader: {batch_size: 4, <<: *base}, train: ~}");
  EXPECT_EQ(workload.batch_size, 4);
  EXPECT_EQ(workload.read_threads, 5);
  EXPECT_TRUE(workload.warnings.empty());
}

TEST(Workload, TakesBareCarriageReturnsNoBreakSpacesAndAverageLengths) {
  const Workload workload = FromYaml("model:\r  name:\u00a0x\rdataset:\r  record_length: 99.7\r");
  EXPECT_EQ(workload.model_name, "x");
  EXPECT_EQ(workload.record_length, 100);
}

TEST(Workload, RefusesWhatItCannotMean) {
  for (const auto& [yaml, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "one YAML document"},
           {"some words", "expected keys"},
           {"reader: 4", "expected keys"},
           {"reader:\n\tbatch_size: 1", "not tabs"},
           {"reader: {batch_size: 1", "not valid YAML"},
           {"reader: {batch_size: 1.5}", "whole number"},
           {"reader: {batch_size: [1]}", "single value"},
           {"reader: {batch_size: 1, batch_size: 2}", "twice"},
           {"train: {computation_time: nan}", "a number"},
           {"metric: {au: 90}", "from 0 to 1"},
           {"dataset: {format: npz}", "only Parquet"},
           {"dataset: {data_folder: '${oc.env:X}'}", "not expanded"},
           {"dataset: {parquet: {columns: [{name: a, dtype: float}]}}", "float32"},
           {"a: &a {b: *a}", "levels"}}) {
    EXPECT_NE(Refusal(yaml).find(cause), std::string::npos) << yaml << ": " << Refusal(yaml);
  }
}

TEST(Workload, ReachesAChildUnchanged) {
  Workload workload = LoadWorkload("");
  for (const char* word :
       {"++workload.train.computation_time=0.1234567890123", "reader.odirect=on",
        "storage.storage_options.secret_access_key=a #b:\xff",
        "storage={storage_type: s3, storage_root: bucket}", "dataset.data_folder=./some/prefix/"}) {
    ApplyOverride(workload, word);
  }
  const Workload copy = DeserializeWorkload(SerializeWorkload(workload));
  EXPECT_EQ(SerializeWorkload(copy), SerializeWorkload(workload));
  EXPECT_EQ(copy.s3.secret_access_key, "a #b:\xff");
  EXPECT_EQ(copy.computation_time, 0.1234567890123);
  EXPECT_EQ(copy.DataPath(), "s3://bucket/some/prefix");
}

TEST(Workload, CommandsLoseTheirSecretsOnly) {
  EXPECT_EQ(ShellCommand(WithoutSecrets({"run", "it's secret", "data/year=2024", "train.epochs=2",
                                         "+workload.storage.storage_options.access_key_id=k",
                                         "storage.storage_options={secret_access_key: k}"})),
            R"(run 'it'\''s secret' data/year=2024 train.epochs=2)");
}

}  // namespace
}  // namespace pqfeed
