#include "report/document.h"

#include <algorithm>
#include <inja/inja.hpp>
#include <nlohmann/json.hpp>

#include "report/escape.h"
#include "report/templates.h"

namespace pqfeed {
namespace {

using Json = nlohmann::json;

/// The style of a word that passes or fails something; empty for any other text.
std::string_view Tone(std::string_view text) {
  if (text == Name(Verdict::kGo) || text == "met") {
    return "good";
  }
  if (text == Name(Verdict::kNoGo) || text == "not met") {
    return "bad";
  }
  return text == Name(Verdict::kInconclusive) ? "open" : "";
}

/// Turns blocks into the templates' data. All text is escaped here, so that a template cannot
/// forget to.
struct BlockData {
  std::string (*escape)(std::string_view);
  std::string (*escape_code)(std::string_view);

  Json operator()(const Document::Heading& heading) const {
    return {{"kind", "heading"}, {"text", escape(heading.text)}};
  }
  Json operator()(const Document::Paragraph& paragraph) const {
    return {
        {"kind", "paragraph"}, {"lead", escape(paragraph.lead)}, {"text", escape(paragraph.text)}};
  }
  Json operator()(const Document::List& list) const {
    Json items = Json::array();
    for (const Document::Paragraph& item : list.items) {
      items.push_back((*this)(item));
    }
    return {{"kind", "list"}, {"items", items}};
  }
  Json operator()(const Document::Cards& block) const {
    Json cards = Json::array();
    for (const Document::Card& card : block.cards) {
      cards.push_back({{"question", escape(card.question)},
                       {"scope", escape(card.scope)},
                       {"verdict", Name(card.judgement.verdict)},
                       {"tone", Tone(Name(card.judgement.verdict))},
                       {"reason", escape(card.judgement.reason)}});
    }
    return {{"kind", "cards"}, {"cards", cards}};
  }
  Json operator()(const Document::Table& table) const {
    Json columns = Json::array();
    for (const Document::Column& column : table.columns) {
      columns.push_back({{"label", escape(column.label)}, {"numeric", column.numeric}});
    }
    Json rows = Json::array();
    for (const std::vector<std::string>& row : table.rows) {
      Json& cells = rows.emplace_back(Json::array());
      for (size_t i = 0; i < row.size(); ++i) {
        cells.push_back({{"text", escape(row[i])},
                         {"tone", Tone(row[i])},
                         {"numeric", table.columns.at(i).numeric}});
      }
    }
    return {{"kind", "table"}, {"columns", columns}, {"rows", rows}, {"folded", table.folded}};
  }
  Json operator()(const Document::Command& command) const {
    return {{"kind", "command"}, {"text", escape_code(command.text)}};
  }
  Json operator()(const Document::Figure& figure) const {
    return {{"kind", "figure"},
            {"link", EscapeLink(figure.file_name)},
            {"title", escape(figure.title)},
            {"svg", figure.svg}};
  }
};

std::string Render(std::string_view source, const Document& document, const BlockData& block_data,
                   const std::string& folder) {
  Json blocks = Json::array();
  for (const Document::Block& block : document.blocks) {
    blocks.push_back(std::visit(block_data, block));
  }
  inja::Environment environment;
  // The default, "##", is a Markdown heading.
  environment.set_line_statement("%%");
  return environment.render(source, {{"title", block_data.escape(document.title)},
                                     {"folder", EscapeLink(folder)},
                                     {"attachments", document.attachments},
                                     {"blocks", blocks}});
}

size_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0U) != 0x80; });
}

std::string AlignColumns(const Document::Table& table) {
  std::vector<std::vector<std::string>> rows(1);
  for (const Document::Column& column : table.columns) {
    rows[0].push_back(column.label);
  }
  rows.insert(rows.end(), table.rows.begin(), table.rows.end());
  std::vector<size_t> widths(table.columns.size());
  for (std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = PrintableLine(row[i]);
      widths[i] = std::max(widths[i], CountCharacters(row[i]));
    }
  }
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - CountCharacters(row[i]), ' ');
      text += "  " + (table.columns[i].numeric ? padding + row[i] : row[i] + padding);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

}  // namespace

std::string RenderMarkdown(const Document& document, const std::string& folder) {
  return Render(kMarkdownTemplate, document, {EscapeMarkdown, PrintableLine}, folder);
}

std::string RenderHtml(const Document& document) {
  return Render(kHtmlTemplate, document, {EscapeHtml, EscapeHtml}, "");
}

std::string RenderText(const Document::Blocks& blocks) {
  std::string text;
  const auto add = [&text](const Document::Paragraph& line) {
    text += PrintableLine(line.lead + (line.lead.empty() ? "" : " ") + line.text) + "\n";
  };
  for (const Document::Block& block : blocks) {
    text += text.empty() ? "" : "\n";
    if (const auto* table = std::get_if<Document::Table>(&block)) {
      text += AlignColumns(*table);
    } else if (const auto* paragraph = std::get_if<Document::Paragraph>(&block)) {
      add(*paragraph);
    } else if (const auto* list = std::get_if<Document::List>(&block)) {
      std::ranges::for_each(list->items, add);
    } else if (const auto* command = std::get_if<Document::Command>(&block)) {
      add({" ", command->text});
    } else if (const auto* cards = std::get_if<Document::Cards>(&block)) {
      for (const Document::Card& card : cards->cards) {
        add({card.question + ": " + std::string(Name(card.judgement.verdict)),
             "(" + card.scope + ")"});
        add({" ", card.judgement.reason});
      }
    }
  }
  return text;
}

}  // namespace pqfeed
