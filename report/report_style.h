#pragma once

namespace muster {

// The report's style sheet. The classes c0 to c12 are the charts' colours.
inline constexpr const char* kReportStyle = R"css(
:root { color-scheme: light dark; --ink: #1c2127; --soft: #5c6773; --rule: #dde2e7; --paper: #fff; --card: #f5f7f9; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e7eb; --soft: #9aa5b1; --rule: #353c44; --paper: #15191d; --card: #1f252b; }
}
.c0 { --c: #3b7dd8; } .c1 { --c: #e8862a; } .c2 { --c: #2f9e6e; } .c3 { --c: #8b66d1; }
.c4 { --c: #2aa9bf; } .c5 { --c: #d64a4a; } .c6 { --c: #e58fb8; } .c7 { --c: #c7b02a; }
.c8 { --c: #9a6a4a; } .c9 { --c: #7fb93e; } .c10 { --c: #4a5a8c; } .c11 { --c: #9aa3ab; }
.c12 { --c: #b03a8e; }
body { font: 15px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1100px; margin: 0 auto; padding: 24px; overflow-wrap: anywhere; }
h1 { font-size: 26px; margin: 0; }
h2 { font-size: 19px; margin: 36px 0 12px; padding-top: 12px; border-top: 1px solid var(--rule); }
h3, figcaption { font-size: 15px; font-weight: 600; margin: 12px 0 4px; }
small, .key, header p { color: var(--soft); }
header p { margin: 4px 0; }
.finding, .error { background: var(--card); border-left: 4px solid #e8862a; padding: 8px 14px; margin: 10px 0; }
.error { border-color: #d64a4a; }
.finding b { display: block; }
.pair { display: grid; gap: 4px 32px; grid-template-columns: repeat(auto-fill, minmax(min(420px, 100%), 1fr)); }
figure { margin: 0; }
svg { width: 100%; display: block; }
svg text { font-size: 12px; fill: var(--soft); }
.grid, .axis, .line { fill: none; }
.grid { stroke: var(--rule); }
.axis { stroke: var(--soft); }
.line { stroke: var(--c); stroke-width: 1.8; stroke-linejoin: round; stroke-linecap: round; }
circle, .band { fill: var(--c); }
.band { opacity: .25; }
i { background: var(--c); }
.key { font-size: 13px; margin-right: 12px; display: inline-block; }
.key i { display: inline-block; width: 11px; height: 11px; border-radius: 2px; margin-right: 5px; }
.bars { display: grid; grid-template-columns: minmax(60px, max-content) minmax(50%, 1fr); gap: 6px 12px; margin: 12px 0; }
.bars div { display: flex; height: 24px; }
.bars p { margin: 0; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; margin: 8px 0; font-variant-numeric: tabular-nums; overflow-wrap: normal; }
th, td { text-align: left; padding: 3px 20px 3px 0; border-bottom: 1px solid var(--rule); }
.matrix th, .matrix td { text-align: center; padding: 6px 10px; border: 1px solid var(--rule); }
)css";

}  // namespace muster
