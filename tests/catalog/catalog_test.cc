// Opening: the requests and memory that footers take, old schemas, casts and stacks.

#include "catalog/catalog.h"

#include <gtest/gtest.h>

#include <atomic>

#include "base/cancel.h"
#include "catalog/footer_reader.h"
#include "catalog/handmade_footer.h"
#include "catalog/listing.h"
#include "support/fake_store.h"
#include "support/files.h"

namespace pqfeed::handmade {
namespace {

using Strings = std::vector<std::string>;

class CatalogTest : public testing::Test {
 protected:
  void PutCopies(size_t count, const std::string& content) {
    for (size_t i = 0; i < count; ++i) {
      store->Put(Cat("d/", 1000 + i, ".parquet"), content);
    }
  }
  std::unique_ptr<Catalog> Open(const DatasetOptions& options = {}) {
    return std::make_unique<Catalog>(store, Strings{"d"}, options, budget);
  }
  size_t Reads() const { return store->log(FakeStore::Op::kRead).size(); }

  /// "a.b: field list field, 2" for each column, with its greatest definition level.
  Strings Describe(Strings elements, size_t leaves) {
    elements.insert(elements.begin(), Group("root", kRequired, 1));
    store->Put("d/a.parquet", Parquet(elements, leaves, 0, 0));
    const auto catalog = Open();
    Strings columns;
    for (size_t i = 0; i < catalog->fields().size(); ++i) {
      const Column& column = catalog->fields()[i].column;
      std::string text = column.name + ":";
      for (const PathStep& step : column.path) {
        text += Strings{" field", " list", " map"}[static_cast<size_t>(step.kind)];
      }
      columns.push_back(Cat(text, ", ", int{catalog->leaf(0, i).nesting.max_definition}));
    }
    return columns;
  }

  std::shared_ptr<FakeStore> store =
      std::make_shared<FakeStore>(StorageCosts{.depth = 16, .cached = false});
  std::shared_ptr<MemoryBudget> budget = std::make_shared<MemoryBudget>(256 * kMiB);
};

TEST_F(CatalogTest, KeepsTheStoresDepthInFlightWithARequestForEachSmallFooter) {
  PutCopies(100, Flat(3, 2));
  HandlePool handles(store, ListDataset(*store, {"d"}).files);
  FooterReader reader(handles, 0, 100, store->costs(), budget);
  for (size_t file = 0; file < 100; ++file) {
    EXPECT_EQ(reader.Next().file, file);
    EXPECT_EQ(Reads(), std::min<size_t>(100, file + 16));
  }
  EXPECT_TRUE(reader.done());
  EXPECT_EQ(budget->used(), 0);
}

TEST_F(CatalogTest, OnlyTheFirstLargeFootersTakeASecondRequest) {
  PutCopies(50, Flat(50, 50));
  EXPECT_EQ(Open()->info().rows, 50 * 500);
  EXPECT_EQ(Reads(), 50 + 16);
}

TEST_F(CatalogTest, FootersAreReadWithFewerHandlesThanRequests) {
  PutCopies(20, Flat(1, 1));
  HandlePool handles(store, ListDataset(*store, {"d"}).files, 2);
  for (FooterReader reader(handles, 0, 20, store->costs(), budget); !reader.done();) {
    EXPECT_FALSE(reader.Next().bytes.empty());
  }
  EXPECT_EQ(store->most_open_files(), 2);
}

TEST_F(CatalogTest, KeepsFewBytesForEachChosenChunkAndChargesThem) {
  PutCopies(4, Flat(100, 100));
  const auto all = Open();
  EXPECT_EQ(budget->used(), all->MemoryBytes());
  EXPECT_LT(all->MemoryBytes(), 4 * 100 * 100 * 32);
  const auto two = Open({.columns = {"c9", "c3"}});
  EXPECT_LT(two->MemoryBytes(), all->MemoryBytes() / 10);
  const Chunk chunk = two->chunk(307, 1);
  EXPECT_EQ(two->Place(307, 1), "d/1003.parquet: row group 7, column 'c9'");
  EXPECT_EQ(std::tuple(chunk.offset, chunk.bytes, chunk.entries), std::tuple(4 + 16 * 709, 16, 10));
}

TEST_F(CatalogTest, CanBeCancelledAndAnyRequestCanFail) {
  PutCopies(40, Flat(2, 2));
  for (uint64_t operation = 0; operation < 80; ++operation) {
    store->FailOnce(operation);
    EXPECT_ERROR(Open(), kIo, "injected");
    EXPECT_EQ(store->open_files(), 0);
  }
  std::atomic<bool> cancelled = false;
  const CancelScope scope(&cancelled);
  store->ClearLog();
  store->before = [&](const FakeStore::Request&) { cancelled = Reads() >= 20; };
  EXPECT_ERROR(Open(), kCancelled, "interrupted");
  EXPECT_LT(Reads(), 25);
  EXPECT_EQ(budget->used(), 0);
}

// The cases under "Backward-compatibility rules" in parquet-format's LogicalTypes.md.
TEST_F(CatalogTest, ReadsTheOldFormsOfListsAndMaps) {
  const std::string list = Group("a", kOptional, 1, kList);
  const std::string x = Int32("x", kRequired);
  EXPECT_EQ(Describe({Int32("a", kRepeated)}, 1), Strings{"a: field list, 1"});
  EXPECT_EQ(Describe({Group("a", kRepeated, 1), x}, 1), Strings{"a.x: field list field, 1"});
  EXPECT_EQ(Describe({list, Int32("x", kRepeated)}, 1), Strings{"a: field list, 2"});
  EXPECT_EQ(Describe({list, Group("bag", kRepeated, 1), Int32("x")}, 1),
            Strings{"a: field list, 3"});
  EXPECT_EQ(Describe({list, Group("item", kRepeated, 2), x, Int32("y")}, 2),
            (Strings{"a.x: field list field, 2", "a.y: field list field, 3"}));
  for (const char* name : {"array", "a_tuple"}) {
    EXPECT_EQ(Describe({list, Group(name, kRepeated, 1), x}, 1),
              Strings{"a.x: field list field, 2"});
  }
  EXPECT_EQ(Describe({list, Group("array", kRepeated, 1, kList), Int32("array", kRepeated)}, 1),
            Strings{"a: field list list, 3"});
  EXPECT_EQ(
      Describe({Group("a", kOptional, 1, kMapKeyValue), Group("map", kRepeated, 2), x, Int32("y")},
               2),
      (Strings{"a.key: field map field, 2", "a.value: field map field, 3"}));
  EXPECT_EQ(Describe({Group("a", kRequired, 1, kMap), Group("key_value", kRepeated, 1), x}, 1),
            Strings{"a: field list, 1"});
  EXPECT_ERROR(Describe({Group("a", kRequired, 2), x}, 1), kCorrupt, "the schema ends");
}

TEST_F(CatalogTest, StacksComeLastAndTakeTheirMembersInTheOrderGiven) {
  PutCopies(1, Flat(4, 1));
  const auto catalog = Open({.casts = {{"c1", DType::kInt64, -1}},
                             .stacks = {{"dense", {"c2", "c0"}, DType::kFloat16, 0.5}}});
  Strings found;
  for (const Field& field : catalog->fields()) {
    found.push_back(Cat(field.column.name, " ", field.column.TypeName(), " ", field.output,
                        field.stack_position ? Cat("[", *field.stack_position, "]") : "",
                        field.column.nullable ? " nullable" : "", field.fill ? " filled" : ""));
  }
  EXPECT_EQ(found, (Strings{"c1 int64 0 filled", "c3 int32 1 nullable", "c2 float16 2[0] filled",
                            "c0 float16 2[1] filled"}));
  EXPECT_EQ(catalog->info().columns[2].TypeName(), "float16[2]");
  EXPECT_EQ(catalog->info().sample_bytes, 16);

  EXPECT_ERROR(Open({.casts = {{"c1", DType::kUInt8, -1}}}), kUsage, "cannot hold");
  EXPECT_ERROR(Open({.casts = {{"c1", DType::kString}}}), kUsage, "only numbers");
  EXPECT_ERROR(Open({.columns = {"c0"}, .casts = {{"c1"}}}), kUsage, "not among those read");
  EXPECT_ERROR(Open({.stacks = {{"c1", {"c0"}}}}), kUsage, "the name of another");
  EXPECT_ERROR(Open({.stacks = {{"dense", {"c7"}}}}), kUsage, "no column 'c7'");
}

}  // namespace
}  // namespace pqfeed::handmade
