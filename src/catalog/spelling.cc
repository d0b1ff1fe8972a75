#include "catalog/spelling.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/cancel.h"
#include "catalog/file_names.h"

namespace pqfeed {
namespace {

/// Calls `visit` with each field step of the column, and where that begins and ends in its name.
template <typename Column, typename Visit>
void EachField(Column& column, const Visit& visit) {
  size_t begin = 0;
  for (auto& step : column.path) {
    if (step.kind == PathStep::Kind::kField) {
      visit(step, begin, begin + step.name.size());
      begin += step.name.size() + 1;
    }
  }
}

/// The last part of each dotted name, by that name in lower case.
using Spellings = std::map<std::string, std::string>;

/// Empty if no name has two spellings.
Spellings FindSpellings(const Tables& tables, const std::vector<std::string>& wanted) {
  Spellings first;
  std::set<std::string> varied;
  std::set<std::string> apart;
  for (const Tables::Schema& schema : tables.schemas) {
    ThrowIfCancelled();
    Spellings own;
    for (const StoredColumn& column : schema.stored->columns) {
      EachField(column, [&](const PathStep& step, size_t, size_t end) {
        const std::string key = LowerCase(column.name.substr(0, end));
        if (own.emplace(key, step.name).first->second != step.name) {
          apart.insert(key);
        }
        if (first.emplace(key, step.name).first->second != step.name) {
          varied.insert(key);
        }
      });
    }
  }
  std::erase_if(first, [&](const auto& entry) {
    return !varied.contains(entry.first) || apart.contains(entry.first);
  });
  for (const std::string& name : wanted) {
    for (size_t end = 0; end < name.size();) {
      end = std::min(name.find('.', end + 1), name.size());
      if (const auto found = first.find(LowerCase(name.substr(0, end))); found != first.end()) {
        found->second = name.substr(end - found->second.size(), found->second.size());
      }
    }
  }
  return first;
}

}  // namespace

void UnifyCase(const DatasetOptions& options, Tables& tables) {
  std::vector<std::string> wanted = options.columns;
  for (const Stack& stack : options.stacks) {
    wanted.insert(wanted.end(), stack.columns.begin(), stack.columns.end());
  }
  const Spellings spellings =
      tables.schemas.size() > 1 ? FindSpellings(tables, wanted) : Spellings();
  for (size_t index = 0; !spellings.empty() && index < tables.schemas.size(); ++index) {
    const StoredSchema& stored = *tables.schemas[index].stored;
    tables.reservation.Resize(tables.reservation.bytes() + stored.reservation.bytes());
    auto copy = std::make_shared<StoredSchema>(
        StoredSchema{stored.columns, stored.ordinals, stored.leaves, stored.names_found,
                     stored.some_names, stored.hidden, stored.top_names});
    for (StoredColumn& column : copy->columns) {
      EachField(column, [&](PathStep& step, size_t begin, size_t end) {
        const auto found = spellings.find(LowerCase(column.name.substr(0, end)));
        if (found != spellings.end()) {
          step.name = found->second;
          column.name.replace(begin, end - begin, step.name);
        }
      });
      column.only_for_others &= std::ranges::none_of(
          wanted, [&](const std::string& name) { return NameCovers(name, column.path); });
    }
    tables.schemas[index].stored = copy.get();
    tables.respelled.push_back(std::move(copy));
  }
}

}  // namespace pqfeed
