#pragma once

#include <string_view>

namespace foveal::html {

constexpr std::string_view report_style = R"(
:root { color-scheme: light dark; --page: #fff; --ink: #1b2129; --faint: #5c6673; --line: #dde2e8;
  --panel: #f4f6f8; --blue: 28 104 200; --orange: 200 78 12 }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181d; --ink: #e4e8ed; --faint: #9aa5b1; --line: #303842; --panel: #1d232a;
    --blue: 96 165 250; --orange: 250 146 70 }
}
* { box-sizing: border-box; print-color-adjust: exact }
body { max-width: 1120px; margin: 0 auto; padding: 32px 20px 64px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; font-variant-numeric: tabular-nums }
h1 { margin: 0 0 8px; font-size: 26px; overflow-wrap: anywhere }
h2 { margin: 44px 0 8px; font-size: 19px }
h3 { margin: 28px 0 8px; font-size: 16px }
p, dt, figcaption, small { color: var(--faint) }
p { margin: 0 0 14px }
figure, dd { margin: 0 }
figcaption { font-size: 13px }
figcaption span { white-space: nowrap }
figcaption b { color: var(--ink) }
li, dd { overflow-wrap: anywhere }
.blue { color: rgb(var(--blue)) }
.orange { color: rgb(var(--orange)) }
.clip { display: block; overflow: hidden; text-overflow: ellipsis; white-space: nowrap; text-align: left }

.facts { display: flex; flex-wrap: wrap; gap: 2px 24px; margin: 0 }
.facts div { display: flex; gap: 6px }
.totals { display: flex; flex-wrap: wrap; gap: 12px; margin: 20px 0 0 }
.totals div { flex: 1 1 130px; padding: 12px 16px; border-radius: 8px; background: var(--panel) }
.totals dd { font-size: 26px; font-weight: 600 }

svg { display: block; width: 100%; fill: currentColor }
svg text { fill: var(--faint); font-size: 11px }
.curves { display: grid; grid-template-columns: repeat(auto-fill, minmax(300px, 1fr)); gap: 20px }
.curves span { margin-left: 8px }
.grid { stroke: var(--line) }
.stage { stroke: var(--faint); stroke-dasharray: 3 3 }
.curve polyline { fill: none; stroke: currentColor; stroke-width: 1.75; stroke-linejoin: round }
.curve .kept { r: 5px; fill: var(--page); stroke: currentColor; stroke-width: 2 }

table { border-collapse: collapse; font-size: 14px }
.wide { overflow-x: auto }
.long { max-height: 580px; overflow: auto }
.long table { min-width: 940px }
.list { width: 100%; table-layout: fixed }
.list th, .list td { padding: 5px 10px; border-bottom: 1px solid var(--line); text-align: left }
.list th { position: sticky; top: 0; background: var(--panel) }
.list .n { width: 108px; text-align: right }
.bar { background: linear-gradient(rgb(var(--blue) / .2) 0 0) 8px / calc((100% - 8px) * var(--part)) 70% no-repeat }
.beside { display: flex; gap: 8px; align-items: baseline }
.beside small { flex: none }

.halves { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)); gap: 28px;
  align-items: start }
.halves figure { max-width: 540px }
.overview { margin-bottom: 6px; border: 1px solid var(--line); shape-rendering: crispEdges }
.matrix { font-size: 13px }
.matrix th { padding: 4px 8px; font-weight: 400 }
.matrix td { min-width: 38px; height: 30px; padding: 0 4px; border: 1px solid var(--line); text-align: center }
.matrix .corner { color: var(--faint); text-align: right; white-space: nowrap }
.matrix tr:first-child th { vertical-align: bottom }
.matrix [scope=row] .clip { max-width: 220px; text-align: right }
.matrix:not(.few) [scope=col] .clip { max-height: 150px; margin: auto; writing-mode: vertical-rl; rotate: 180deg }
.few { font-size: 14px }
.few [scope=col] .clip { width: 124px; text-align: center }
.few td { height: 52px }
.hit { background: rgb(var(--blue) / var(--shade)) }
.miss { background: rgb(var(--orange) / var(--shade)) }

.mistakes { display: grid; grid-template-columns: repeat(auto-fill, minmax(160px, 1fr)); gap: 20px 16px }
.mistakes figure { min-width: 0; break-inside: avoid }
.mistakes img, .gone { display: grid; place-items: center; width: 100%; aspect-ratio: 1; margin-bottom: 6px;
  border-radius: 6px; background: var(--panel); color: var(--faint); object-fit: contain }
.mistakes .clip, .few [scope=col] .clip { display: -webkit-box; -webkit-box-orient: vertical;
  -webkit-line-clamp: 2; white-space: normal; overflow-wrap: anywhere }
.mistakes .beside { justify-content: space-between }
.tiny { image-rendering: pixelated }
@media print { .long { max-height: none } }
)";

}  // namespace foveal::html
