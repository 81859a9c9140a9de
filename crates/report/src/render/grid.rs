//! Columns and paragraphs that fit a terminal.

use super::Terminal;
use super::cut::fit_apart;
use std::io::{self, Write};
use unicode_width::UnicodeWidthStr;
use warpglass_analysis::text::{fitted, printable};

/// The space between columns.
const GUTTER: usize = 2;

/// Names keep this many columns before a table is set tighter.
const NAME_COLUMNS: usize = 30;

/// Names keep this many columns before any figure is kept in their place.
const FEWEST_NAME_COLUMNS: usize = 20;

/// A column that is this expendable, or more, goes before a table is set tighter.
pub const EXTRA: u8 = 8;

/// How text stands out.
#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Heading,
    Faint,
    Warning,
}

/// A column beside the names.
pub struct Column {
    heading: String,
    cells: Vec<String>,
    is_text: bool,
    gutter: usize,
    /// When room is short, the column with the highest number goes first; 0 never does.
    expendable: u8,
}

impl Column {
    /// A column of figures, unless it has none.
    pub fn figures(
        heading: &str,
        expendable: u8,
        cells: impl Iterator<Item = Option<String>>,
    ) -> Option<Self> {
        let cells: Vec<_> = cells.collect();
        cells.iter().any(Option::is_some).then(|| Self {
            heading: fitted(heading, NAME_COLUMNS),
            cells: cells
                .iter()
                .map(|cell| fitted(cell.as_deref().unwrap_or("-"), NAME_COLUMNS))
                .collect(),
            is_text: false,
            gutter: GUTTER,
            expendable,
        })
    }

    /// A column of words, unless it has none.
    pub fn words(
        heading: &str,
        expendable: u8,
        cells: impl Iterator<Item = Option<String>>,
    ) -> Option<Self> {
        Self::figures(heading, expendable, cells).map(|column| Self { is_text: true, ..column })
    }

    /// The room that it takes.
    fn width(&self) -> usize {
        self.gutter
            + self.cells.iter().chain([&self.heading]).map(|cell| cell.width()).max().unwrap_or(0)
    }

    /// Turns `1.50 ms` into `1.50ms`.
    fn close_up_units(&mut self) {
        for cell in self.cells.iter_mut().filter(|_| !self.is_text) {
            if let Some((number, unit)) = cell.split_once(' ')
                && number.ends_with(|c: char| c.is_ascii_digit())
                && unit.starts_with(char::is_alphabetic)
            {
                *cell = [number, unit].concat();
            }
        }
    }
}

/// Writes to a terminal.
pub struct Page<W> {
    out: W,
    terminal: Terminal,
    /// The headings of columns that found no room.
    pub hidden: Vec<String>,
}

impl<W: Write> Page<W> {
    pub fn new(out: W, terminal: Terminal) -> Self {
        Self {
            out,
            terminal: Terminal { columns: terminal.columns.max(40), ..terminal },
            hidden: Vec::new(),
        }
    }

    /// The room that columns have beside `names`.
    fn room_beside(&self, heading: &str, names: &[String]) -> usize {
        self.terminal.columns
            - widest(heading, names).min(NAME_COLUMNS.max(self.terminal.columns / 3))
    }

    pub fn blank(&mut self) -> io::Result<()> {
        writeln!(self.out)
    }

    /// Writes one line as it is, but cut at the terminal's edge. Spaces keep their places.
    pub fn line(&mut self, tone: Tone, text: &str) -> io::Result<()> {
        writeln!(self.out, "{}", self.styled(tone, &fitted(text.trim_end(), self.terminal.columns)))
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn styled(&self, tone: Tone, text: &str) -> String {
        let code = match tone {
            Tone::Heading if self.terminal.colour => 1,
            Tone::Faint if self.terminal.colour => 2,
            Tone::Warning if self.terminal.colour => 33,
            _ => return text.to_owned(),
        };
        format!("\x1b[{code}m{text}\x1b[0m")
    }

    /// Writes `text` wrapped, and indented to follow `label`.
    pub fn paragraph(&mut self, label: &str, tone: Tone, text: &str) -> io::Result<()> {
        let room = self.terminal.columns - label.width();
        let mut lines = vec![String::new()];
        let text = printable(text);
        // A list of figures reads best with each entry whole.
        let keeps_entries = label.width() > 3 && text.split(", ").all(|entry| entry.width() < room);
        let entries = text.split_inclusive(", ").map(str::trim_end);
        let pieces: Vec<_> = if keeps_entries { entries.collect() } else { words(&text).collect() };
        for word in pieces.into_iter().map(|word| fitted(word, room)) {
            match lines.last_mut() {
                Some(line) if line.is_empty() => *line = word,
                Some(line) if line.width() + 1 + word.width() <= room => line.extend([" ", &word]),
                _ => lines.push(word),
            }
        }
        let mut margin = if label.trim().is_empty() {
            label.to_owned()
        } else {
            self.styled(Tone::Heading, label)
        };
        for line in lines {
            writeln!(self.out, "{margin}{}", self.styled(tone, &line))?;
            margin = " ".repeat(label.width());
        }
        Ok(())
    }

    /// Removes columns that are at least so `expendable`, until the rest fit in `room`.
    fn leave_out(&mut self, columns: &mut Vec<Column>, room: usize, expendable: u8) {
        while taken(columns) > room {
            let least = columns.iter().enumerate().max_by_key(|(_, column)| column.expendable);
            let least = least.filter(|(_, column)| column.expendable >= expendable);
            let Some((index, _)) = least else { break };
            let heading = columns.remove(index).heading;
            if !self.hidden.contains(&heading) {
                self.hidden.push(heading);
            }
        }
    }

    /// Writes all of `columns`, in as many tables as the width calls for.
    pub fn grids(
        &mut self,
        heading: &str,
        names: &[String],
        columns: impl Iterator<Item = Option<Column>>,
    ) -> io::Result<()> {
        let (room, mut columns) = (self.room_beside(heading, names), columns.flatten().peekable());
        while let Some(first) = columns.next() {
            let mut table = vec![first];
            while let Some(next) = columns.next_if(|next| taken(&table) + next.width() <= room) {
                table.push(next);
            }
            self.blank()?;
            self.grid(heading, names, table)?;
        }
        Ok(())
    }

    /// Writes a table with a line for each of `names`.
    pub fn grid(
        &mut self,
        heading: &str,
        names: &[String],
        mut columns: Vec<Column>,
    ) -> io::Result<()> {
        let room = self.room_beside(heading, names);
        self.leave_out(&mut columns, room, EXTRA);
        if taken(&columns) > room {
            columns.iter_mut().for_each(Column::close_up_units);
        }
        if taken(&columns) > room {
            columns.iter_mut().for_each(|column| column.gutter = 1);
        }
        let most_room = self.terminal.columns - widest(heading, names).min(FEWEST_NAME_COLUMNS);
        self.leave_out(&mut columns, most_room, 1);
        let name_width = widest(heading, names)
            .min(self.terminal.columns.saturating_sub(taken(&columns)))
            .max(4);
        let widths: Vec<_> = columns.iter().map(Column::width).collect();
        let line = |name: &str, row: Option<usize>| {
            let mut line = format!("{name}{}", " ".repeat(name_width.saturating_sub(name.width())));
            for (column, width) in columns.iter().zip(&widths) {
                let cell = row.map_or(&column.heading, |row| &column.cells[row]);
                let spare = width - cell.width();
                let before = if column.is_text { column.gutter } else { spare };
                line.extend(
                    [&" ".repeat(before), cell, &" ".repeat(spare - before)].map(String::as_str),
                );
            }
            line.trim_end().to_owned()
        };
        writeln!(
            self.out,
            "{}",
            self.styled(Tone::Heading, &line(&fitted(heading, name_width), None))
        )?;
        for (row, name) in fit_apart(names, name_width).iter().enumerate() {
            writeln!(self.out, "{}", line(name, Some(row)))?;
        }
        Ok(())
    }
}

/// Splits at spaces, but keeps a number with the unit after it.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_unit = |rest: &str| {
        let word = rest.split([' ', ',', '.', ';', ':', ')']).next();
        word.is_some_and(|word| ["ns", "µs", "ms", "s", "B", "KiB", "MiB", "GiB"].contains(&word))
    };
    let breaks =
        text.match_indices(' ').map(|(at, _)| at).filter(move |at| !is_unit(&text[at + 1..]));
    breaks
        .chain([text.len()])
        .scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]))
}

fn taken(columns: &[Column]) -> usize {
    columns.iter().map(Column::width).sum()
}

fn widest(heading: &str, names: &[String]) -> usize {
    names.iter().map(|name| printable(name).width()).chain([heading.width()]).max().unwrap_or(0)
}
