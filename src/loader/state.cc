#include "loader/state.h"

#include <algorithm>
#include <string_view>

#include "base/fail.h"
#include "loader/permutation.h"

namespace pqfeed {
namespace {

std::string_view Describe(Shuffle shuffle) {
  switch (shuffle) {
    case Shuffle::kNone:
      return "no shuffle";
    case Shuffle::kFiles:
      return "the file shuffle";
    case Shuffle::kSamples:
      return "the global shuffle";
    case Shuffle::kBlocks:
      return "the block shuffle";
  }
  return "an unknown shuffle";
}

/// Never 0, which stands for the whole dataset.
uint64_t HashOfSubset(const std::vector<uint64_t>& ids) {
  uint64_t hash = MixBits(ids.size());
  for (size_t position = 0; position < ids.size(); ++position) {
    hash += MixBits(ids[position] ^ MixBits(position));
  }
  return std::max<uint64_t>(hash, 1);
}

template <typename... Pieces>
[[noreturn]] void Refuse(const Pieces&... pieces) {
  Fail(ErrorKind::kUsage, "cannot resume: the state ", pieces...);
}

}  // namespace

uint64_t Fingerprint(const DatasetInfo& dataset) {
  uint64_t hash = 0;
  const auto add = [&](uint64_t value) { hash = MixBits(hash ^ value); };
  for (const DataFile& file : dataset.files) {
    for (const char letter : std::string_view(file.path).substr(file.path.rfind('/') + 1)) {
      add(static_cast<unsigned char>(letter));
    }
    add(file.bytes);
    add(file.rows);
    add(file.footer_hash);
  }
  return hash;
}

LoaderState InitialState(const DatasetInfo& dataset, const LoaderOptions& options,
                         const BlockSizes& blocks) {
  const bool needs_new_fields =
      options.subset || options.even_steps || options.shuffle == Shuffle::kBlocks;
  return {.version = needs_new_fields ? LoaderState::kNewestVersion : LoaderState::kVersion,
          .dataset = Fingerprint(dataset),
          .shuffle = options.shuffle,
          .seed = options.seed,
          .seed_change_epoch = options.seed_change_epoch,
          .drop_last = options.drop_last && !options.even_steps,
          .batch_size = options.batch_size,
          .world_size = options.world_size,
          .subset = options.subset ? HashOfSubset(*options.subset) : 0,
          .even_steps = options.even_steps,
          .window_rows = blocks.window_rows,
          .block_rows = blocks.block_rows};
}

void CheckSameOrder(const LoaderState& saved, const LoaderState& own) {
  if (saved.version < LoaderState::kVersion || saved.version > LoaderState::kNewestVersion) {
    Refuse("has version ", saved.version, ", and this pqfeed reads versions ",
           LoaderState::kVersion, " to ", LoaderState::kNewestVersion);
  }
  if (saved.dataset != own.dataset) {
    Refuse("is from another dataset (the files' names, sizes or footers differ)");
  }
  if (saved.subset != own.subset) {
    Refuse("is from another view of the dataset (the samples chosen, or their order, differ)");
  }
  if (saved.shuffle != own.shuffle) {
    Refuse("was saved with ", Describe(saved.shuffle), ", not ", Describe(own.shuffle));
  }
  if (own.shuffle != Shuffle::kNone && saved.seed != own.seed) {
    Refuse("was saved with seed ", saved.seed, ", not ", own.seed);
  }
  if (own.shuffle != Shuffle::kNone && saved.seed_change_epoch != own.seed_change_epoch) {
    Refuse("was saved with the other value of seed_change_epoch");
  }
  if (saved.even_steps != own.even_steps) {
    Refuse("was saved with the other value of even_steps");
  }
  const bool same_split =
      own.shuffle == Shuffle::kSamples && !own.even_steps
          ? saved.batch_size * saved.world_size == own.batch_size * own.world_size
          : saved.batch_size == own.batch_size && saved.world_size == own.world_size;
  if (!same_split) {
    Refuse("was saved with batch size ", saved.batch_size, " and world size ", saved.world_size,
           ", not ", own.batch_size, " and ", own.world_size,
           "; they may change only with the global shuffle, and their product never",
           own.even_steps ? " (with even_steps neither may)" : "");
  }
  // After the world size, which sets the default. Under the global shuffle, drop_last decides only
  // whether there is a last, short step.
  if (own.shuffle != Shuffle::kSamples && saved.drop_last != own.drop_last) {
    Refuse("was saved with the other value of drop_last");
  }
  if (saved.window_rows != own.window_rows || saved.block_rows != own.block_rows) {
    Refuse("was saved with windows of ", saved.window_rows, " rows and blocks of ",
           saved.block_rows, ", not ", own.window_rows, " and ", own.block_rows,
           "; use the same window and the same columns");
  }
  if (saved.version != own.version) {
    Refuse("has version ", saved.version, ", and states of this order have version ", own.version);
  }
}

}  // namespace pqfeed
