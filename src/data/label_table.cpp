#include "data/label_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <sstream>

#include "core/check.h"
#include "data/delimited.h"
#include "data/names.h"
#include "image/formats.h"

namespace foveal {
namespace {

namespace fs = std::filesystem;

/// The rows that are examined to tell how a table is laid out.
constexpr int sample_rows = 50;

std::string read_text(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) fail("{}", std::generic_category().message(errno));
  std::ostringstream contents;
  contents << stream.rdbuf();
  std::string text = std::move(contents).str();
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  return text;
}

fs::path path_in_cell(std::string_view cell) {
  std::string path(cell);
  std::ranges::replace(path, '\\', '/');
  return path;
}

bool is_file(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

bool names_image(std::string_view cell, const fs::path& folder) {
  const fs::path path = path_in_cell(cell);
  return has_image_suffix(path) || (is_file(folder / path) && looks_like_image(folder / path));
}

/// The first cell that names an image, in a row that holds something else too.
std::optional<std::size_t> image_column(const Row& row, const fs::path& folder) {
  for (std::size_t column = 0; row.cells.size() > 1 && column < row.cells.size(); ++column) {
    if (names_image(row.cells[column], folder)) return column;
  }
  return std::nullopt;
}

/// The delimiter that sets an image's path apart in the most rows.
std::optional<char> find_delimiter(std::string_view text, const fs::path& folder) {
  std::optional<char> best;
  int most = 0;
  for (const char delimiter : {'\t', ';', ',', '|', ' '}) {
    // Paths and labels hold spaces too, so those separate only where nothing else does.
    if (delimiter == ' ' && best) break;
    RowReader reader(text, delimiter);
    int count = 0;
    for (int i = 0; i < sample_rows; ++i) {
      if (const auto row = reader.next(); row && image_column(*row, folder)) ++count;
    }
    if (count > most) {
      best = delimiter;
      most = count;
    }
  }
  return best;
}

/// The column with the earliest of these titles.
std::optional<std::size_t> titled(const Row& header, std::initializer_list<std::string_view> titles) {
  for (const std::string_view title : titles) {
    const auto matches = [&](std::string_view cell) {
      std::string key = folded(cell);
      std::erase(key, ' ');
      return key == title;
    };
    const auto found = std::ranges::find_if(header.cells, matches);
    if (found == header.cells.end()) continue;
    check(std::ranges::count_if(header.cells, matches) == 1, "line {}: two columns are called \"{}\"",
          header.line, *found);
    return found - header.cells.begin();
  }
  return std::nullopt;
}

std::optional<std::size_t> label_column(const Row& header) {
  return titled(header, {"label", "labels", "labelname", "class", "classname", "category", "target",
                         "labelid", "classid", "classindex", "categoryid", "index"});
}

struct Table {
  /// Without cells if the table has none.
  Row header;
  std::vector<Row> rows;
  std::size_t path_column = 0;
};

/// The rows begin with the first that names an image. Above it are titles, then perhaps a header.
Table split_table(std::string_view text, const fs::path& folder) {
  check(text.find('\0') == std::string_view::npos,
        "not a table in UTF-8 text; save it as \"CSV UTF-8\", or name a folder of class folders");
  const std::optional<char> delimiter = find_delimiter(text, folder);
  check(delimiter.has_value(), "no row holds the path of an image and a label, as in \"cats/1.jpg,cat\"");

  Table table;
  RowReader reader(text, *delimiter);
  while (auto row = reader.next()) {
    if (!table.rows.empty()) {
      if (row->cells != table.header.cells) table.rows.push_back(std::move(*row));
    } else if (const auto column = image_column(*row, folder)) {
      table.path_column = *column;
      table.rows.push_back(std::move(*row));
    } else {
      check(!names_image(row->cells[0], folder), "line {}: {} has no label", row->line, row->cells[0]);
      if (row->cells.size() > 1 && (label_column(*row) || !label_column(table.header))) table.header = *row;
    }
  }
  return table;
}

/// Without a title to go by, the label is the only other column or, in a table with no header, the next one.
std::size_t find_label_column(const Table& table) {
  if (const auto column = label_column(table.header); column && *column != table.path_column) {
    // "index" is also what pandas calls the row numbers that it writes first.
    const bool row_numbers = *column == 0 && folded(table.header.cell(0)) == "index";
    if (!row_numbers || table.header.cells.size() == 2) return *column;
  }
  const Row& first = table.header.cells.empty() ? table.rows[0] : table.header;
  std::vector<std::size_t> others;
  for (std::size_t column = 0; column < first.cells.size(); ++column) {
    if (column != table.path_column && !first.cells[column].empty()) others.push_back(column);
  }
  if (others.size() == 1) return others[0];
  check(table.header.cells.empty() && table.path_column + 1 < first.cells.size(),
        "line {}: cannot tell which of the columns ({}) holds the labels; call it \"label\" in a header",
        first.line, fmt::join(first.cells, ", "));
  return table.path_column + 1;
}

/// Paths start beside the table or, if its first images are not there, in a folder made for them.
fs::path find_image_folder(const Table& table, const fs::path& file) {
  fs::path beside = file.parent_path();
  const auto sample = std::span(table.rows).first(std::min<std::size_t>(table.rows.size(), sample_rows));
  for (const fs::path& folder : {beside, beside / file.stem(), beside / "images"}) {
    const auto is_there = [&](const Row& row) {
      return is_file(folder / path_in_cell(row.cell(table.path_column)));
    };
    if (std::ranges::any_of(sample, is_there)) return folder;
  }
  return beside;
}

Split read_split(const Row& row, std::size_t column) {
  const Split split = split_named(row.cell(column));
  check(split != Split::none,
        "line {}: the split is \"{}\", but must be train, val, valid, validation or test", row.line,
        row.cell(column));
  return split;
}

std::vector<LabelledPath> read_examples(const fs::path& file) {
  const Table table = split_table(read_text(file), file.parent_path());
  const std::size_t labels = find_label_column(table);
  const std::optional<std::size_t> splits = titled(table.header, {"split"});
  const fs::path folder = find_image_folder(table, file);

  std::vector<LabelledPath> examples;
  for (const Row& row : table.rows) {
    const std::string_view path = row.cell(table.path_column);
    const bool image = names_image(path, folder);
    if (row.cells[0].starts_with('#') && !(image && is_file(folder / path_in_cell(path)))) continue;
    check(image, "line {}: \"{}\" is not the path of an image", row.line, path);
    check(!row.cell(labels).empty(), "line {}: {} has no label", row.line, path);
    check(table.header.cells.empty() || labels + 1 < table.header.cells.size() ||
              row.cells.size() <= labels + 1,
          "line {} has more cells than the header; put quotes around a label that holds the delimiter",
          row.line);
    examples.push_back(
        {folder / path_in_cell(path), row.cells[labels], splits ? read_split(row, *splits) : Split::none});
  }
  check(!examples.empty(), "every row is a comment");
  return examples;
}

}  // namespace

bool is_label_table(const fs::path& file) {
  const std::string suffix = folded(file.extension().string());
  if (suffix != ".csv" && suffix != ".tsv" && suffix != ".txt") return false;
  std::string head(1 << 16, '\0');
  std::ifstream stream(file, std::ios::binary);
  head.resize(stream.read(head.data(), std::ssize(head)).gcount());
  return find_delimiter(head, file.parent_path()).has_value();
}

std::vector<LabelledPath> read_label_table(const fs::path& file) {
  try {
    return read_examples(file);
  } catch (const Error& error) {
    fail("{}: {}", file.string(), error.what());
  }
}

}  // namespace foveal
