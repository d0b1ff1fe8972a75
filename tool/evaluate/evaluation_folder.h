#pragma once

#include <string>

#include "evaluate/record.h"
#include "job/collective.h"

namespace pqfeed {

/// The folder that an evaluation saves to. Every rank makes one; only rank 0's touches the folder,
/// and keeps other evaluations out of it for as long as it lives.
class EvaluationFolder {
 public:
  /// Makes the folder; for "", a new one in pqfeed-results/.
  EvaluationFolder(const std::string& path, Collective& ranks);
  ~EvaluationFolder();
  EvaluationFolder(const EvaluationFolder&) = delete;
  EvaluationFolder& operator=(const EvaluationFolder&) = delete;

  const std::string& path() const { return path_; }
  /// The same for this folder whenever it is used, and for no other.
  const std::string& token() const { return token_; }

  /// What the folder holds of the evaluation that `fresh` begins; empty if nothing. Throws kUsage
  /// if it holds other results, unless those may be replaced.
  std::optional<Record> Saved(const Record& fresh, bool force, Collective& ranks) const;

 private:
  std::string path_;
  std::string token_;
  int lock_ = -1;
};

}  // namespace pqfeed
