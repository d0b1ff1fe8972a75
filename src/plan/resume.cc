#include "plan/resume.h"

#include <algorithm>

#include "plan/stages.h"
#include "plan/state.h"

namespace pqfeed {

namespace {

/// The options give the steps that the state counts.
bool CountsSameSteps(const LoaderState& saved, const LoaderOptions& wanted) {
  if (saved.batch_size == wanted.batch_size && saved.world_size == wanted.world_size) {
    return saved.max_tokens == (wanted.bucket ? wanted.bucket->max_tokens : 0);
  }
  // Under the global shuffle a step is the same stretch of the line, however it is shared out.
  const LoaderOptions own = WithDefaults(saved.history.empty() ? wanted : OptionsToGoOn(wanted));
  const bool would_drop_more = !wanted.drop_last && own.drop_last == true && !saved.drop_last;
  return saved.recipe == 0 && own.shuffle == Shuffle::kSamples && !own.even_steps &&
         !saved.even_steps && !would_drop_more && !saved.ended_early &&
         saved.batch_size * saved.world_size == own.batch_size * own.world_size;
}

/// At the place of a state whose steps the options give.
Cursor CursorAt(const Mixture& mix, const LoaderOptions& options, const LoaderState& saved) {
  if (!IsRecipe(mix, options)) {
    const DatasetInfo& dataset = mix.sources[0].reader->dataset();
    return Cursor(OrderToResume(dataset, WithSubset(options, mix), saved), saved).At(saved);
  }
  const MixOrder order(mix, options, saved.epoch, saved.history);
  CheckSameSteps(saved, order.start());
  if (saved.bookmark.row > order.RowsBefore(Loader::kUnknownSteps)) {
    RefuseState("is damaged (it lies past the rank's rows)");
  }
  return Cursor(order).At(saved);
}

[[noreturn]] void RefuseEndedEarly(const LoaderState& saved, const std::string& whether) {
  RefuseState("was saved by a rank that had taken all of its ", saved.step,
              " steps, and does not say whether ", whether,
              " had taken its last; load the states of all ranks, save after the loop has ended, "
              "or use even_steps");
}

Cursor OwnCursor(const Mixture& mix, const LoaderOptions& options,
                 std::span<const LoaderState> all) {
  const auto found =
      std::ranges::find(all, std::optional<uint64_t>(options.rank), &LoaderState::rank);
  const bool is_by_place = !all[0].rank && all.size() == options.world_size;
  const LoaderState& saved = found != all.end() ? *found : all[is_by_place ? options.rank : 0];
  if (RanksMoveApart(options) && found == all.end()) {
    RefuseState("is that of rank ", saved.rank.value_or(0),
                ", and with packing or buckets each rank has ",
                "a place of its own; load that of rank ", options.rank,
                ", or the list of all ranks' states");
  }
  Cursor cursor = CursorAt(mix, options, saved);
  if (saved.ended_early && !saved.finished &&
      saved.step < std::min(cursor.steps(), cursor.given_samples())) {
    RefuseEndedEarly(saved, Cat("rank ", options.rank));
  }
  return cursor;
}

/// By rank, or one that stands for all.
std::vector<const LoaderState*> StatesByRank(std::span<const LoaderState> all, bool move_apart) {
  const LoaderState& first = all[0];
  const auto is_with_first = [&](const LoaderState& state) {
    return state.step == first.step && !state.ended_early;
  };
  if (!move_apart && std::ranges::all_of(all, is_with_first)) {
    return {&first};
  }
  if (all.size() == 1 && !move_apart && first.world_size > 1) {
    RefuseEndedEarly(first, "each of the others");
  }
  std::vector<const LoaderState*> states(all.size());
  for (size_t index = 0; index < all.size(); ++index) {
    if (const uint64_t rank = all[index].rank.value_or(index); rank < states.size()) {
      states[rank] = &all[index];
    }
  }
  if (states.size() != first.world_size || std::ranges::count(states, nullptr) > 0) {
    RefuseState("was saved by ", first.world_size,
                " ranks that each had a place of their own; to go on ",
                "with other settings, load a list with the state of each of them, once");
  }
  return states;
}

}  // namespace

LoaderOptions WithSubset(LoaderOptions options, const Mixture& mix) {
  options.subset = mix.sources[0].subset;
  options.selection = mix.sources[0].selection;
  return options;
}

Cursor FirstCursor(const Mixture& mix, const LoaderOptions& options) {
  return IsRecipe(mix, options)
             ? Cursor(MixOrder(mix, options, 1, {}))
             : Cursor(Order(mix.sources[0].reader->dataset(), WithSubset(options, mix)));
}

Cursor CursorToResume(const Mixture& mix, const LoaderOptions& options,
                      std::span<const LoaderState> saved, const FindBookmark& find_bookmark) {
  if (saved.empty()) {
    Fail(ErrorKind::kUsage, "cannot resume: the list of states is empty");
  }
  const Cursor own = FirstCursor(mix, options);
  const LoaderState& first = saved[0];
  bool are_together = true;
  for (const LoaderState& state : saved) {
    CheckSameSamples(state, own.state());
    if (StageOf(state) != StageOf(first) || state.max_tokens != first.max_tokens ||
        state.epoch != first.epoch || state.history != first.history) {
      Fail(ErrorKind::kUsage,
           "cannot resume: the states are of different epochs or settings; save ",
           "all ranks' states at the same step");
    }
    are_together &= state.step == first.step;
  }
  if (CountsSameSteps(first, options) && (are_together || first.world_size == options.world_size)) {
    return OwnCursor(mix, options, saved);
  }

  LoaderState next = own.At(first.epoch, 0).state();
  const auto is_over = [](const LoaderState& state) {
    return state.finished || state.step >= state.steps.value_or(Loader::kUnknownSteps);
  };
  if (std::ranges::all_of(saved, is_over)) {
    next.finished = true;
    return own.At(next);
  }
  Stage stage = StageOf(first);
  stage.dlio_order |= first.version < kFirstWithOwnDefaults;
  for (const LoaderState* state : StatesByRank(saved, RanksMoveApart(options))) {
    Bookmark end{.step = state->step};
    if (RanksMoveApart(options)) {
      end = state->bookmark.step == state->step ? state->bookmark : find_bookmark(*state);
      end.tokens = end.padding = end.dropped = 0;
    }
    stage.ends.push_back(std::move(end));
  }
  next.history = first.history;
  if (StepsIn({&stage, 1}) > 0) {
    next.history.push_back(std::move(stage));
  }
  if (next.history.empty()) {
    return own.At(next);
  }
  const Cursor point =
      IsRecipe(mix, options)
          ? Cursor(MixOrder(mix, options, next.epoch, next.history))
          : Cursor(OrderAfter(mix.sources[0].reader->dataset(), WithSubset(options, mix), {},
                              next.epoch, next.history),
                   next);
  next.finished = true;
  return point.most_steps() == 0 ? own.At(next) : point;
}

}  // namespace pqfeed
