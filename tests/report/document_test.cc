#include "report/document.h"

#include <gtest/gtest.h>

#include <limits>

#include "report/escape.h"
#include "report/svg.h"

namespace pqfeed {
namespace {

bool Has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

TEST(Escape, KeepsTextAsText) {
  EXPECT_EQ(EscapeHtml("<a href='x'>&\""), "&#60;a href=&#39;x&#39;&#62;&#38;&#34;");
  EXPECT_EQ(EscapeMarkdown("a|b *c* [d](e) <f> `g`\n# h"),
            R"(a\|b \*c\* \[d\](e) \<f\> \`g\` \# h)");
  EXPECT_EQ(EscapeMarkdown("flux_b200 _x_ 1.5"), R"(flux_b200 \_x\_ 1.5)");
  EXPECT_EQ(EscapeMarkdown("1. item"), R"(1\. item)");
  EXPECT_EQ(EscapeCsv("plain"), "plain");
  EXPECT_EQ(EscapeCsv("a,\"b\""), R"("a,""b""")");
  EXPECT_EQ(EscapeCsv(" =1+1"), "' =1+1");
  EXPECT_EQ(EscapeLink("my (new) é/a.svg"), "my%20%28new%29%20%C3%A9/a.svg");
}

TEST(Escape, ReplacesWhatIsNotPrintableUtf8) {
  EXPECT_EQ(PrintableLine("é±😀"), "é±😀");
  EXPECT_EQ(PrintableLine("a\x1b[0m\tb"), "a [0m b");
  EXPECT_EQ(PrintableLine("caf\xe9"), "caf\uFFFD");
  EXPECT_EQ(PrintableLine("\xed\xa0\x80"), "\uFFFD\uFFFD\uFFFD");
}

TEST(Document, EscapesEveryBlock) {
  const std::string text = "<b>|{{ title }}";
  const Document document = {
      text,
      {Document::Heading{text}, Document::Paragraph{text, text}, Document::List{{{text, text}}},
       Document::Cards{{{text, text, {Verdict::kGo, text}}}}, Document::Table{{{text}}, {{text}}},
       Document::Figure{"a b.svg", text, "<svg/>"}}};
  const std::string html = RenderHtml(document);
  EXPECT_FALSE(Has(html, "<b>"));
  EXPECT_TRUE(Has(html, "<td>&#60;b&#62;|{{ title }}</td>"));
  EXPECT_TRUE(Has(html, "<figure><svg/></figure>"));
  const std::string markdown = RenderMarkdown(document, "out/");
  EXPECT_FALSE(Has(markdown, "<b>"));
  EXPECT_TRUE(Has(markdown, "|---|\n| \\<b\\>\\|{{ title }} |\n\n"));
  EXPECT_TRUE(Has(markdown, "](out/a%20b.svg)"));
}

TEST(Document, AlignsColumnsForATerminal) {
  EXPECT_EQ(RenderText({Document::Table{{{"name"}, {"n", true}}, {{"é", "100"}}}}),
            "  name    n\n  é     100\n");
}

TEST(Svg, PlacesDotsOnALogarithmicAxis) {
  const std::string svg =
      DrawSvg({.panels = {{.lines = {{"<x>", 0, {{1, 0, true}, {10, 0, true}, {100, 0, true}}}}}}});
  EXPECT_TRUE(Has(svg, R"(<circle cx="104.0")"));
  EXPECT_TRUE(Has(svg, R"(<circle cx="366.0")"));
  EXPECT_TRUE(Has(svg, R"(<circle cx="628.0")"));
  EXPECT_FALSE(Has(svg, "<x>"));
}

TEST(Svg, LeavesOutWhatCannotBePlotted) {
  for (const double value : {0.0, -1.0, std::numeric_limits<double>::infinity()}) {
    EXPECT_FALSE(
        Has(DrawSvg({.panels = {{.lines = {{.points = {{value, 50, true}}}}}}}), "<circle"));
  }
}

}  // namespace
}  // namespace pqfeed
