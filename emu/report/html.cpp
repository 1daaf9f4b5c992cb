// The HTML page. Every string of a report passes through markup_text, and every list is cut short, so the
// page's size has a limit.
#include <fmt/core.h>

#include <algorithm>

#include "lastbit/report.hpp"
#include "report/charts.hpp"
#include "report/markup.hpp"
#include "report/wording.hpp"
#include "support/text.hpp"

namespace lastbit {
namespace {

using namespace internal;

constexpr std::size_t most_html_items = 24;

constexpr std::string_view style_sheet = R"(
.lastbit{--page:#f5f6f8;--card:#fff;--ink:#1b2028;--soft:#5a6472;--line:#dde1e7;--blue:#2463c2;--heat:#c22d1c;
--exact:#17753d;--plausible:#915d00;--wrong:#c22d1c;background:var(--page);color:var(--ink);padding:20px;
font:14px/1.45 system-ui,-apple-system,"Segoe UI",Roboto,sans-serif;text-align:left;overflow-wrap:anywhere}
@media(prefers-color-scheme:dark){.lastbit{--page:#14171c;--card:#1d2128;--ink:#e6e9ee;--soft:#9ba5b3;
--line:#323844;--blue:#6ea8ff;--heat:#ff8266;--exact:#55c583;--plausible:#e6b04a;--wrong:#ff8266}}
.lastbit *{box-sizing:border-box}
.lastbit>div{max-width:1080px;margin:auto;display:grid;gap:12px;grid-template-columns:minmax(0,1fr)}
.lastbit section{background:var(--card);border:1px solid var(--line);border-radius:8px;padding:14px 18px;
overflow-x:auto}
.lastbit .exact{--tone:var(--exact)}.lastbit .plausible{--tone:var(--plausible)}.lastbit .wrong{--tone:var(--wrong)}
.lastbit .plausible{--heat:#d08300}
.lastbit .head{border-left:6px solid var(--tone)}
.lastbit h1{margin:0;font-size:19px;font-weight:500;line-height:1.35}
.lastbit h1 b{color:var(--tone);font-size:26px;font-weight:700;margin-right:10px}
.lastbit h2{margin:0 0 6px;font-size:14px;font-weight:600}
.lastbit p{margin:6px 0 0}
.lastbit small{display:block;color:var(--soft);font-size:12.5px}
.lastbit code,.lastbit .figures td{font:12.5px/1.5 ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace}
.lastbit code{background:none;color:var(--soft);padding:0}
.lastbit .tag{color:var(--tone);border:1px solid;border-radius:4px;padding:0 6px;margin-right:8px;white-space:nowrap}
.lastbit .tiles,.lastbit .pair{display:grid;gap:12px;grid-template-columns:repeat(auto-fit,minmax(150px,1fr))}
.lastbit .pair{grid-template-columns:repeat(auto-fit,minmax(min(400px,100%),1fr))}
.lastbit .tiles section{padding:10px 18px}
.lastbit .tiles b{font-size:20px;font-weight:600}
.lastbit table{border-collapse:collapse;width:100%;margin:0;table-layout:auto}
.lastbit td,.lastbit th{padding:3px 14px 3px 0;text-align:left;vertical-align:top;background:var(--card)}
.lastbit th{color:var(--soft);font-size:12.5px;font-weight:400;white-space:nowrap}
.lastbit small+table{margin-top:8px}
.lastbit .facts th{width:90px;line-height:20px}
.lastbit .figures td{border-top:1px solid var(--line);white-space:nowrap}
.lastbit .r{text-align:right}.lastbit td.flag{color:var(--wrong)}
.lastbit section>svg{display:block;width:100%;max-width:560px;height:auto}
.lastbit text{fill:var(--soft);font-size:11px}.lastbit .up{font-size:8px}
.lastbit .end{text-anchor:end}.lastbit .mid{text-anchor:middle}
.lastbit .axis{stroke:var(--soft)}.lastbit .rule{stroke:var(--line)}
.lastbit .same{fill:var(--blue)}.lastbit .other{fill:var(--heat)}
.lastbit .golden{fill:none;stroke:var(--blue);stroke-width:3.5}
.lastbit .got{fill:none;stroke:var(--heat);stroke-width:1.75}
.lastbit [class^=s]:not(.same){fill:var(--heat)}.lastbit rect.s0.s0{fill:var(--page);stroke:var(--line)}
.lastbit .s1{opacity:.2}.lastbit .s2{opacity:.3}.lastbit .s3{opacity:.4}.lastbit .s4{opacity:.5}
.lastbit .s5{opacity:.6}.lastbit .s6{opacity:.72}.lastbit .s7{opacity:.85}
)";

template <typename Item>
std::span<const Item> first_items(const std::vector<Item>& items) {
  return std::span(items).first(std::min(items.size(), most_html_items));
}

std::string html_card(std::string_view title, std::string_view body) {
  return body.empty() ? "" : fmt::format("<section><h2>{}</h2>{}</section>\n", title, body);
}

std::string html_chart(const Chart& chart) {
  return chart.svg.empty() ? "" : fmt::format("{}<small>{}</small>", chart.svg, markup_text(chart.caption));
}

// Each letter of `alignment` is `l`, `r`, or `f` for a flag.
std::string html_figures(const std::vector<Row>& rows, std::string_view alignment) {
  std::string html;
  for (const Row& row : first_items(rows)) {
    const std::string_view tag = html.empty() ? "th" : "td";
    html += "<tr>";
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string_view style = alignment[i] == 'r'   ? R"( class="r")"
                                     : alignment[i] == 'f' ? R"( class="flag")"
                                                           : "";
      html += fmt::format("<{0}{1}>{2}</{0}>", tag, style, markup_text(row[i], 200));
    }
    html += "</tr>";
  }
  return html.empty() ? "" : R"(<table class="figures">)" + html + "</table>";
}

std::string html_facts(const Report& report) {
  std::vector<Row> rows = overview_rows(report);
  for (const auto& unit : {report.unit, report.got_unit}) {
    if (unit)
      rows.push_back({"rule", report.got_unit ? unit->name + ": " + unit->arithmetic : unit->arithmetic});
  }
  std::string html;
  for (const Row& row : rows)
    html += fmt::format("<tr><th>{}</th><td>{}</td></tr>", row[0], markup_text(row[1]));
  return R"(<table class="facts">)" + html + "</table>";
}

std::string html_head(const Report& report, std::string_view title) {
  std::string html = fmt::format(R"(<section class="head"><h1><b>{}</b> {}</h1>)", to_string(report.verdict),
                                 markup_text(report.reason));
  for (const Report::Cause& cause : first_items(report.causes)) {
    html += fmt::format(R"(<p><code class="tag">{}</code>{}<small>{}</small></p>)", markup_text(cause.id),
                        markup_text(cause.message), markup_text(cause_status(cause)));
  }
  if (!title.empty()) html += fmt::format("<p><code>{}</code></p>", markup_text(title));
  return html + "</section>\n";
}

std::string html_tiles(const Report& report) {
  std::string html;
  const auto tile = [&](std::string_view label, std::string_view figure, std::string_view note) {
    html += fmt::format("<section><small>{}</small><b>{}</b><small>{}</small></section>", markup_text(label),
                        markup_text(figure), markup_text(note));
  };
  tile("Elements that differ", percent_text(report.mismatches, report.elements),
       fmt::format("{} of {}{}", grouped(report.mismatches), grouped(report.elements),
                   report.sample ? " sampled" : ""));
  tile("Largest distance", grouped(report.max_finite_ulp) + " ULP",
       fmt::format("in {}{}", report.format.name, report.max_ulp ? "" : ", where both are finite"));
  if (report.accuracy && report.accuracy->measured > 0) {
    const Sides sides(report);
    tile("Relative RMS error, " + sides.got, fmt::format("{:.3g}", report.accuracy->got.relative_rms),
         fmt::format("{}: {:.3g}", sides.golden, report.accuracy->golden.relative_rms));
  }
  for (const auto& unit : {report.unit, report.got_unit}) {
    if (unit) tile("Evidence for the model", to_string(unit->evidence.level), unit->name);
  }
  if (report.profile)
    tile("Evidence for the profile", to_string(report.profile->evidence.level), report.profile->name);
  return R"(<div class="tiles">)" + html + "</div>\n";
}

std::string html_warnings(const Report& report) {
  std::string html;
  for (const std::string& warning : first_items(report.warnings))
    html += "<p>" + markup_text(warning) + "</p>";
  return html_card("Warnings", html);
}

}  // namespace

std::string to_html_fragment(const Report& report, std::string_view title) {
  const auto figures = [](const std::vector<Row>& rows) { return html_figures(rows, "lrrrr"); };
  // Each card that has something to show takes the next place in two columns.
  std::string cards;
  for (const Report::Details::Sketch& sketch : first_items(report.details.sketches))
    cards += html_card(markup_text(sketch.title), html_chart(sketch_chart(sketch)));
  cards +=
      html_card("Where the bits differ", html_chart(mismatch_map(report))) +
      html_card("Where they differ most", html_chart(gap_map(report))) +
      html_card("All tiles, laid on one another", html_chart(folded_mismatch_map(report))) +
      html_card("How far they differ", html_chart(ulp_histogram(report)) + figures(special_rows(report))) +
      html_card("Error against the true value",
                html_chart(error_curves(report)) + figures(accuracy_rows(report))) +
      html_card("What was judged, and by which model", html_facts(report));
  const std::string body = R"(<div class="pair">)" + cards + "</div>\n" +
                           html_card("Worst elements", html_figures(worst_rows(report), "lllrlf"));
  return fmt::format("<div class=\"lastbit\"><style>{}</style><div class=\"{}\">\n{}{}{}{}</div></div>\n",
                     style_sheet, to_string(report.verdict), html_head(report, title), html_tiles(report),
                     html_warnings(report), body);
}

std::string to_html(const Report& report, std::string_view title) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1"><meta name="color-scheme" content="light dark">
<title>{}: {}</title><style>body{{margin:0}}.lastbit{{min-height:100vh;box-sizing:border-box}}</style></head>
<body>{}</body></html>
)",
                     to_string(report.verdict), title.empty() ? "lastbit report" : markup_text(title, 200),
                     to_html_fragment(report, title));
}

}  // namespace lastbit
