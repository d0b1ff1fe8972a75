#pragma once

#include <string>

#include "io/http/session.h"
#include "io/stores/bucket_store.h"

namespace pqfeed {

/// A storage account, as the address and the usual variables give it.
struct AzureAccount {
  /// Throws kUsage if they do not say which. What the variables hold for one account is never used
  /// for another.
  explicit AzureAccount(const BucketAddress& address);

  std::string name;
  std::string endpoint;
  // The first of these that is set proves the identity.
  /// Decoded.
  std::string key;
  /// Without the question mark.
  std::string sas;
  std::string bearer_token;
  bool anonymous = false;
};

/// A bearer token from Azure's own library. Empty if it finds no identity, since the container may
/// be public. An identity that the variables name and that fails is an error.
Credential AskAzureIdentity(const ClientSettings& settings);

}  // namespace pqfeed
