#pragma once

#include <pugixml.hpp>
#include <string>

namespace pqfeed {

/// A document that does not parse is left empty. Names of objects keep their white space and line
/// ends.
inline pugi::xml_document ParseXml(const std::string& text) {
  pugi::xml_document document;
  if (!document.load_buffer(text.data(), text.size(),
                            pugi::parse_escapes | pugi::parse_cdata | pugi::parse_ws_pcdata_single,
                            pugi::encoding_utf8)) {
    document.reset();
  }
  return document;
}

}  // namespace pqfeed
