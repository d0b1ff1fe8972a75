#include "plan/state.h"

#include <algorithm>
#include <string_view>

#include "base/fail.h"
#include "plan/permutation.h"
#include "plan/stages.h"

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

BlockSizes BlockSizesToResume(const Order& own, LoaderOptions options, const LoaderState& saved,
                              bool inherited) {
  options.stride = saved.stride;
  options.turn_steps = std::max<uint64_t>(saved.turn_steps, 1);
  const BlockSizes stored{saved.window_rows, saved.block_rows};
  return inherited && ArePossible(stored, own.rows(), options.batch_size)
             ? stored
             : ChooseBlockSizes(own.dataset(), own.rows(), options);
}

/// The version of a file on the Hub begins with its commit.
std::vector<std::string> HubCommits(const DatasetInfo& dataset) {
  constexpr std::string_view kHub = "hf://datasets/";
  std::vector<std::string> commits;
  for (const DataFile& file : dataset.files) {
    if (file.path.starts_with(kHub)) {
      const size_t end = file.path.find_first_of("@/", file.path.find('/', kHub.size()) + 1);
      std::string commit =
          Cat(file.path.substr(0, end), "@", file.etag.substr(0, file.etag.find('/')));
      if (std::ranges::count(commits, commit) == 0) {
        commits.push_back(std::move(commit));
      }
    }
  }
  return commits;
}

/// A copy elsewhere may stand in for the Hub, but another commit may differ where no check looks.
void CheckSameCommits(const LoaderState& saved, const LoaderState& own) {
  for (const std::string& commit : saved.hub_commits) {
    const auto other = std::ranges::find_if(own.hub_commits, [&](const std::string& each) {
      return each.starts_with(commit.substr(0, commit.find('@') + 1));
    });
    if (other != own.hub_commits.end() && std::ranges::count(own.hub_commits, commit) == 0) {
      RefuseState("is from another commit of the Hub's dataset than ",
                  other->substr(other->find('@') + 1), "; open it as ", commit);
    }
  }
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

LoaderState InitialState(const Order& order) {
  const LoaderOptions& options = order.options();
  const BlockSizes& blocks = order.block_sizes();
  return {.dataset = Fingerprint(order.dataset()),
          .shuffle = options.shuffle,
          .seed = options.seed,
          .seed_change_epoch = options.seed_change_epoch,
          .drop_last = options.drop_last == true,
          .batch_size = options.batch_size,
          .world_size = options.world_size,
          .subset = order.samples().Hash(),
          .even_steps = options.even_steps,
          .window_rows = blocks.window_rows,
          .block_rows = blocks.block_rows,
          .dlio_order = options.dlio_order,
          .stride = blocks.parts.processes,
          .turn_steps = blocks.parts.steps,
          .inherited = order.inherited(),
          .table_version = order.dataset().table_version,
          .rank = options.rank,
          .hub_commits = HubCommits(order.dataset())};
}

bool HaveSameOrder(const LoaderState& a, const LoaderState& b) {
  LoaderState moved = a;
  moved.epoch = a.history.empty() ? b.epoch : a.epoch;
  moved.rank = b.rank;
  moved.bookmark = b.bookmark;
  moved.steps = b.steps;
  moved.step = b.step;
  moved.finished = b.finished;
  moved.ended_early = b.ended_early;
  moved.pages = b.pages;
  moved.table_version = b.table_version;
  moved.hub_commits = b.hub_commits;
  return moved == b;
}

void CheckSameSamples(const LoaderState& saved, const LoaderState& own) {
  if (saved.version < 1 || saved.version > LoaderState::kVersion) {
    RefuseState("has version ", saved.version, ", and this pqfeed reads versions 1 to ",
                LoaderState::kVersion);
  }
  if ((saved.recipe == 0) != (own.recipe == 0)) {
    RefuseState("was saved ", saved.recipe == 0 ? "without" : "with", " a mix, packing or buckets");
  }
  CheckSameCommits(saved, own);
  if (saved.dataset != own.dataset && saved.table_version && own.table_version &&
      saved.table_version != own.table_version) {
    RefuseState("is from version ", *saved.table_version, " of the table, and this is version ",
                *own.table_version, "; open it with version=", *saved.table_version);
  }
  if (saved.dataset != own.dataset) {
    RefuseState("is from another dataset (the files' names, sizes or footers differ)");
  }
  if (saved.subset != own.subset) {
    RefuseState("is from another view of the dataset (the samples chosen, or their order, differ)");
  }
  if (saved.shuffle != own.shuffle) {
    RefuseState("was saved with ", Describe(saved.shuffle), ", not ", Describe(own.shuffle));
  }
  if (own.shuffle != Shuffle::kNone && saved.seed != own.seed) {
    RefuseState("was saved with seed ", saved.seed, ", not ", own.seed);
  }
  if (own.shuffle != Shuffle::kNone && saved.seed_change_epoch != own.seed_change_epoch) {
    RefuseState("was saved with the other value of seed_change_epoch");
  }
  if (saved.recipe != own.recipe) {
    RefuseState(
        "is from another recipe: the weights, the stop rule, the columns, the window, and how "
        "rows are packed or put in buckets must stay the same");
  }
}

void CheckSameSteps(const LoaderState& saved, const LoaderState& own) {
  if (saved.even_steps != own.even_steps) {
    RefuseState("was saved with the other value of even_steps");
  }
  // Under the global shuffle, drop_last decides only whether there is a last, short step.
  if ((own.shuffle != Shuffle::kSamples || own.recipe != 0) && saved.drop_last != own.drop_last) {
    RefuseState("was saved with the other value of drop_last");
  }
  if (saved.version >= kFirstWithOwnDefaults && saved.dlio_order != own.dlio_order) {
    RefuseState("was saved with the other value of dlio_order");
  }
  if (saved.window_rows != own.window_rows || saved.block_rows != own.block_rows) {
    RefuseState("was saved with a shuffle buffer of ", saved.window_rows, " rows and blocks of ",
                saved.block_rows, ", not ", own.window_rows, " and ", own.block_rows,
                "; use the same window and the same columns");
  }
}

Order OrderToResume(const DatasetInfo& dataset, LoaderOptions options, const LoaderState& saved) {
  options = saved.history.empty() ? options : OptionsToGoOn(options);
  const auto order_of = [&](const LoaderOptions& wanted, const Order::Kept& kept) {
    return saved.history.empty() ? Order(dataset, wanted, kept)
                                 : OrderAfter(dataset, wanted, kept, saved.epoch, saved.history);
  };
  Order own = order_of(options, {});
  const LoaderState own_state = InitialState(own);
  const bool inherited = saved.version < kFirstWithOwnDefaults || saved.inherited;
  if (!inherited && saved.stride == own_state.stride && saved.turn_steps == own_state.turn_steps) {
    CheckSameSteps(saved, own_state);
    return own;
  }
  LoaderOptions kept = options;
  if (inherited) {
    kept.dlio_order = saved.version < kFirstWithOwnDefaults || saved.dlio_order;
    if (!options.drop_last && saved.drop_last && saved.world_size == options.world_size) {
      kept.drop_last = true;
    }
  }
  Order::Kept extras{.inherited = inherited};
  if (options.shuffle == Shuffle::kBlocks) {
    extras.block_sizes = BlockSizesToResume(own, WithDefaults(kept), saved, inherited);
  }
  Order resumed = order_of(kept, extras);
  LoaderState state = InitialState(resumed);
  CheckSameSteps(saved, state);
  state.inherited = false;
  // An epoch that has not begun need not keep to the processes that saved its state.
  if (state == own_state || (saved.step == 0 && !inherited)) {
    return own;
  }
  if (const Turns parts = resumed.block_sizes().parts;
      parts.processes > 1 && parts != resumed.turns() && !saved.finished &&
      saved.step < resumed.steps()) {
    RefuseState("was saved while ", parts.processes,
                " workers shared the block shuffle in turns of ", parts.steps, ", not ",
                options.stride, " in turns of ", options.turn_steps,
                "; finish the epoch with as many workers and the same batch size");
  }
  return resumed;
}

}  // namespace pqfeed
