#include "fuzz.h"
#include "pages/file_structures.h"
#include "pages/page_header.h"

namespace pqfeed {

void Fuzz(Bytes input) {
  const uint32_t structure = Choose(input, 3);
  if (structure == 0) {
    CheckSchemaDepth(input);
  } else if (structure == 1) {
    for (const PageLocation& page : ParseOffsetIndex(input, 4, 5000, 100)) {
      Require(page.offset >= 4 && page.offset + page.bytes <= 5000 && page.first_row <= 100);
    }
  } else if (const auto header = ParsePageHeader(input)) {
    Require(header->header_bytes <= input.size());
    Require(header->repetition_bytes + header->definition_bytes <= header->stored_bytes);
    // A header cut short must ask for more bytes, never parse as something else.
    Require(!ParsePageHeader(input.first(header->header_bytes - 1)));
  }
}

}  // namespace pqfeed
