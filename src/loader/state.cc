#include "loader/state.h"

#include <string_view>

#include "base/fail.h"
#include "loader/permutation.h"

namespace pqfeed {
namespace {

std::string_view Describe(Shuffle shuffle) {
  if (shuffle == Shuffle::kNone) {
    return "no shuffle";
  }
  return shuffle == Shuffle::kFiles ? "the file shuffle" : "the global shuffle";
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

LoaderState InitialState(const DatasetInfo& dataset, const LoaderOptions& options) {
  return {.dataset = Fingerprint(dataset),
          .shuffle = options.shuffle,
          .seed = options.seed,
          .seed_change_epoch = options.seed_change_epoch,
          .drop_last = options.drop_last,
          .batch_size = options.batch_size,
          .world_size = options.world_size};
}

void CheckSameOrder(const LoaderState& saved, const LoaderState& own) {
  if (saved.version != own.version) {
    Refuse("has version ", saved.version, ", and this pqfeed reads version ", own.version);
  }
  if (saved.dataset != own.dataset) {
    Refuse("is from another dataset (the files' names, sizes or footers differ)");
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
  // Under the global shuffle, drop_last decides only whether there is a last, short step.
  if (own.shuffle != Shuffle::kSamples && saved.drop_last != own.drop_last) {
    Refuse("was saved with the other value of drop_last");
  }
  const bool same_split =
      own.shuffle == Shuffle::kSamples
          ? saved.batch_size * saved.world_size == own.batch_size * own.world_size
          : saved.batch_size == own.batch_size && saved.world_size == own.world_size;
  if (!same_split) {
    Refuse("was saved with batch size ", saved.batch_size, " and world size ", saved.world_size,
           ", not ", own.batch_size, " and ", own.world_size,
           "; they may change only with the global shuffle, and their product never");
  }
}

}  // namespace pqfeed
