#pragma once

#include <memory>
#include <string>

#include "evaluate/cases.h"
#include "evaluate/s3_server.h"
#include "job/collective.h"

namespace pqfeed {

/// The place of one generated dataset: a folder of our own, or a server with its folder. Every rank
/// makes one; rank 0's owns the files, and removes them on destruction unless they are to be kept.
class DataLocation {
 public:
  /// `name` is that of a new folder, or of one that the same evaluation left behind.
  DataLocation(Place place, const std::string& name, const EvaluationSettings& settings,
               Collective& ranks);
  DataLocation(const DataLocation&) = delete;
  DataLocation& operator=(const DataLocation&) = delete;

  /// The DATA to generate and read.
  const std::string& data() const { return data_; }
  /// Points a workload at the server, if there is one.
  void Connect(Workload& workload) const;
  /// Puts a LatencyRelay between the readers and the server, once the data is written.
  void AddLatency(Collective& ranks);
  /// On the rank that runs it; else null.
  const S3Server* server() const { return server_.get(); }

 private:
  struct OwnedFolder {
    std::string path;
    ~OwnedFolder();
  };

  std::string data_;
  S3Options s3_;
  OwnedFolder folder_;
  std::unique_ptr<S3Server> server_;
};

}  // namespace pqfeed
