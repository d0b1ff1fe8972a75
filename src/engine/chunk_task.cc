#include "engine/chunk_task.h"

#include <algorithm>
#include <utility>

#include "base/cancel.h"
#include "base/checked.h"
#include "base/fail.h"

namespace pqfeed {
namespace {

/// A loaded page's own members.
constexpr uint64_t kLoadedPageBytes = 768;
/// A page header's range, or the start of its levels.
constexpr uint64_t kLargestReadAlone = 64 * kKiB;

}  // namespace

void ChunkTask::Begin(std::span<const RowRun> runs, Slice fields, uint64_t priority) {
  if (!std::exchange(under_way_, true)) {
    runs_ = runs.first(fields.size() == 0 ? 0 : runs.size());
    fields_ = fields;
    next_field_ = fields.begin;
    priority_ = priority;
  }
}

bool ChunkTask::Run(const JobQueue::Job& again) {
  const auto end = [&] {
    under_way_ = false;
    left_.clear();
    Release();
    state_.pages.hits += std::exchange(hits_, 0);
    state_.pages.misses += std::exchange(misses_, 0);
  };
  try {
    for (Round(); !left_.empty() || !runs_.empty(); Round()) {
      if (Suspend(again)) {
        return false;
      }
    }
  } catch (...) {
    end();
    throw;
  }
  end();
  return true;
}

void ChunkTask::Round() {
  if (queue_.cancelled()) {
    Fail(ErrorKind::kCancelled, "interrupted");
  }
  page_bytes_ = asked_bytes_ = 0;
  lacks_bytes_ = false;
  refused_.reset();
  busy_.reset();
  for (Visit& visit : std::exchange(left_, {})) {
    refused_ ? left_.push_back(std::move(visit)) : Decode(std::move(visit));
  }
  // Each visit that is left holds its group's tables, which cannot give way.
  for (size_t groups_held = 0; !runs_.empty() && !refused_;) {
    const size_t group = runs_[0].group;
    const std::span runs(runs_.begin(), std::ranges::find_if(runs_, [&](const RowRun& run) {
                           return run.group != group;
                         }));
    groups_held += left_.empty() ? 0 : 1;
    if (groups_held > 1 &&
        groups_held * state_.pages.group_bytes() > state_.limits().table_bytes / 64) {
      return;
    }
    std::shared_ptr<GroupPages> pages;
    for (; next_field_ < fields_.end && !refused_; ++next_field_) {
      if (!target_.Wants(next_field_)) {
        continue;
      }
      const Leaf& leaf = state_.catalog.leaf(state_.catalog.groups()[group].file, next_field_);
      if (leaf.is_constant()) {
        target_.Write(next_field_,
                      [&](const ChunkDecoder::Output& out) { WriteConstants(leaf, runs, out); });
        continue;
      }
      pages = pages ? pages : state_.pages.Group(group);
      Decode({pages, next_field_, {runs}});
    }
    if (next_field_ == fields_.end) {
      next_field_ = fields_.begin;
      runs_ = runs_.subspan(runs.size());
    }
  }
}

void ChunkTask::Decode(Visit visit) {
  ThrowIfCancelled();
  visit_ = std::move(visit);
  const Catalog& catalog = state_.catalog;
  const RowRun& first = visit_.rows.runs[0];
  const RowGroup& group = catalog.groups()[first.group];
  const ChunkOfGroup of{catalog.chunk(first.group, visit_.field), group,
                        catalog.fields()[visit_.field], catalog.leaf(group.file, visit_.field)};
  chunk_ = &visit_.group->chunks[visit_.field];
  bytes_.Use(first.group, first.first, reading_.forwards && visit_.group->provided_for > 0);
  held_before_visit_ = bytes_.held();
  passing_over_ = false;
  rows_left_.clear();
  target_.Write(visit_.field, [this, &of](const ChunkDecoder::Output& output) {
    ChunkDecoder decoder(of, reading_, reading_.forwards && visit_.group->read_through > 0, *this,
                         output, visit_.rows);
    try {
      decoder.Decode(rows_left_);
    } catch (const std::exception&) {
      Explain(decoder.page_offset());
    }
  });
  for (const RowsLeft& rows : rows_left_) {
    left_.push_back({visit_.group, visit_.field, rows, visit_.distrusted});
  }
  if (rows_left_.empty()) {
    Forget();
  }
  bytes_.ForgetViews();
  page_charge_ = {};
  visit_ = {};
}

void ChunkTask::Explain(uint64_t page_offset) {
  // If it is the page that is at fault, walking the chunk finds that again.
  const std::optional<ErrorKind> kind = KindOf(std::current_exception());
  if (kind == ErrorKind::kCorrupt || kind == ErrorKind::kUnsupported) {
    state_.pages.DistrustIndex(*chunk_);
    LockChunk();
  }
  const RowRun& first = visit_.rows.runs[0];
  state_.catalog.Rethrow(kind == ErrorKind::kCancelled ? nullptr : &bytes_.file(), first.group,
                         visit_.field, Cat(", page at byte ", page_offset));
}

bool ChunkTask::Suspend(const JobQueue::Job& again) {
  using Cause = JobQueue::Cause;
  if (lacks_bytes_) {
    read_bytes_ = reading_.costs.cached
                      ? 0
                      : asked_bytes_ + (asked_bytes_ == 0 ? read_bytes_ : read_bytes_ / 2);
    const auto awaited = bytes_.EndRound();
    if (awaited.empty()) {
      return false;
    }
    state_.grants.Lower(grant_, {page_bytes_ + read_bytes_, asked_bytes_});
    const auto suspension = queue_.Suspend(priority_, Cause::kStorage, again);
    for (const auto& transfer : awaited) {
      transfer->Notify(suspension->Event());
    }
    suspension->Arm();
    return true;
  }
  // It waits for others only while it holds nothing that they could be waiting for.
  Release();
  if (refused_) {
    state_.grants.Wait(grant_, *refused_, queue_, priority_, again);
    return true;
  }
  if (!busy_) {
    return false;
  }
  const SlotOfChunk busy = *std::exchange(busy_, std::nullopt);
  const auto suspension = queue_.Suspend(
      priority_, busy.slot == kWalk && state_.walks > 0 ? Cause::kStorage : Cause::kOther, again);
  PageCache::Notify(*busy.chunk, busy.slot, suspension->Event());
  suspension->Arm();
  return true;
}

void ChunkTask::Release() {
  for (const SlotOfChunk& walk : std::exchange(walks_, {})) {
    --state_.walks;
    state_.pages.Publish(*walk.chunk, kWalk, this, nullptr, {});
  }
  visit_ = {};
  page_charge_ = {};
  read_bytes_ = 0;
  if (!under_way_) {
    busy_.reset();
  }
  bytes_.Clear();
  state_.grants.Release(grant_);
}

bool ChunkTask::Raise(Grants::Amount wanted, bool essential) {
  // Only the first rows that are left must go on. The rest can wait for another round.
  essential = essential && left_.empty() && rows_left_.empty();
  if (state_.grants.TryRaise(grant_, wanted, priority_, essential)) {
    return true;
  }
  refused_ = refused_.value_or(wanted);
  return false;
}

bool ChunkTask::Reserve(uint64_t bytes) {
  bytes += state_.pages.most_growth();
  if (bytes > page_bytes_ &&
      !Raise({bytes + read_bytes_ + (reading_.costs.cached ? 0 : asked_bytes_), asked_bytes_},
             true)) {
    return false;
  }
  page_bytes_ = std::max(page_bytes_, bytes);
  return true;
}

bool ChunkTask::Ask(ByteRange range, bool essential) {
  // Merging it with a neighbour may read the gap too.
  const uint64_t asked = asked_bytes_ + range.size() + reading_.costs.gap_bytes;
  if (!Raise({page_bytes_ + read_bytes_ + (reading_.costs.cached ? 0 : asked), asked}, essential)) {
    return false;
  }
  asked_bytes_ = asked;
  bytes_.Want(range, passing_over_ && range.size() <= kLargestReadAlone);
  lacks_bytes_ = true;
  return true;
}

bool ChunkTask::Have(ByteRange range) {
  if (AtHand(range.begin).size() >= range.size()) {
    return true;
  }
  const TaskBytes::State state = bytes_.Look(range);
  if (state == TaskBytes::State::kAbsent) {
    Ask(range, /*essential=*/true);
  }
  lacks_bytes_ |= state == TaskBytes::State::kComing;
  return state == TaskBytes::State::kHere;
}

bool ChunkTask::Expect(ByteRange range) {
  // It is worth a read only beside others.
  return lacks_bytes_ &&
         (bytes_.Look(range) != TaskBytes::State::kAbsent || Ask(range, /*essential=*/false));
}

void ChunkTask::ChargePage(uint64_t bytes) {
  if (page_charge_.bytes() == 0) {
    page_charge_ = Reservation(state_.budget);
  }
  page_charge_.Resize(page_charge_.bytes() + bytes);
}

ChunkInput::DecodedValues ChunkTask::RoomForValues() {
  const FieldPlace& place = state_.field_places[visit_.field];
  // Someone who still goes by a wrong index may yet write there.
  if (visit_.distrusted.value_or(true)) {
    return {};
  }
  ChunkPages& owner = visit_.group->chunks[place.first_field];
  const std::unique_lock making(owner.making_records, std::try_to_lock);
  if (!making) {
    return {};
  }
  std::shared_ptr<const SharedMemory> records = owner.records.lock();
  if (!records) {
    const uint64_t rows = state_.catalog.groups()[visit_.rows.runs[0].group].rows;
    owner.records = records =
        std::make_shared<SharedMemory>(Allocate(CheckedMul(rows, place.record_bytes)));
  }
  return {{records->bytes.subspan(place.offset), records}, place.record_bytes};
}

std::unique_lock<std::mutex> ChunkTask::LockChunk() {
  std::unique_lock lock(chunk_->mutex);
  if (visit_.distrusted.value_or(chunk_->distrusted) != chunk_->distrusted) {
    lock.unlock();
    target_.Distrusts(visit_.group);
    throw IndexContradicted();
  }
  visit_.distrusted = chunk_->distrusted;
  return lock;
}

PageTable& ChunkTask::BorrowTable() {
  LockChunk().release();
  return chunk_->table;
}

ChunkInput::Found ChunkTask::Find(uint32_t index) {
  auto lock = LockChunk();
  if (index >= chunk_->slots.size()) {
    chunk_->slots.resize(std::max<size_t>(index + 1, kFirstPage + 1));
  }
  ChunkPages::Slot& slot = chunk_->slots[index];
  if (slot.page) {
    slot.used_lately = true;
    ++hits_;
    return {slot.page};
  }
  if (slot.claimant != nullptr && slot.claimant != this) {
    busy_ = busy_ ? busy_ : SlotOfChunk{visit_.group, chunk_, index};
    return {};
  }
  const bool is_new = std::exchange(slot.claimant, this) == nullptr;
  lock.unlock();
  if (index != kWalk) {
    state_.pages.Trim(reading_.forwards);
  } else if (is_new) {
    walks_.push_back({visit_.group, chunk_, kWalk});
    ++state_.walks;
  }
  return {.claimed = true};
}

void ChunkTask::Publish(uint32_t slot, const std::shared_ptr<const LoadedPage>& page) {
  if (slot == kWalk) {
    state_.walks -=
        std::erase_if(walks_, [&](const SlotOfChunk& walk) { return walk.chunk == chunk_; });
  }
  state_.pages.Publish(*chunk_, slot, this, page,
                       page ? std::exchange(page_charge_, {}) : Reservation());
}

void ChunkTask::CountLoad(uint64_t stored_bytes) {
  ChargePage(kLoadedPageBytes);
  ++misses_;
  loaded_bytes_ += stored_bytes;
  if (stored_bytes > state_.largest_page) {
    state_.largest_page = stored_bytes;
  }
}

}  // namespace pqfeed
