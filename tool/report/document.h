#pragma once

#include <string>
#include <variant>
#include <vector>

#include "evaluate/verdict.h"

namespace pqfeed {

/// A report before it takes a format. Every string is plain text, but for Figure::svg.
struct Document {
  struct Heading {
    std::string text;
  };
  struct Paragraph {
    /// Opening words, in bold. May be empty.
    std::string lead;
    std::string text;
  };
  struct List {
    std::vector<Paragraph> items;
  };
  struct Card {
    std::string question;
    std::string scope;
    Judgement judgement;
  };
  struct Cards {
    std::vector<Card> cards;
  };
  struct Column {
    std::string label;
    bool numeric = false;
  };
  struct Table {
    std::vector<Column> columns;
    std::vector<std::vector<std::string>> rows;
    /// Hidden until the reader opens it.
    bool folded = false;
  };
  struct Command {
    std::string text;
  };
  struct Figure {
    std::string file_name;
    std::string title;
    std::string svg;
  };
  using Block = std::variant<Heading, Paragraph, List, Cards, Table, Command, Figure>;
  using Blocks = std::vector<Block>;

  std::string title;
  Blocks blocks;
  /// Files beside the report that hold its figures.
  std::vector<std::string> attachments;
};

/// `folder` leads from the Markdown file to the charts and results: "", or a path ending in "/".
std::string RenderMarkdown(const Document& document, const std::string& folder);
/// One file that needs no network and no script.
std::string RenderHtml(const Document& document);
/// For a terminal, without headings and figures.
std::string RenderText(const Document::Blocks& blocks);

}  // namespace pqfeed
