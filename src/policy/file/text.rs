//! Files as editors save them.

/// The text without a byte order mark, or the line and cause of the fault.
pub(super) fn decode(bytes: &[u8]) -> Result<String, (Option<usize>, &'static str)> {
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = units.as_chunks().0.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16(&units).map_err(|_| (None, "the file is not valid UTF-16; save it as UTF-8"))
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => utf8(rest)?,
    };
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Another encoding does no harm in a line that is only a comment. In a name it would never match.
fn utf8(bytes: &[u8]) -> Result<String, (Option<usize>, &'static str)> {
    let is_bad = |line: &[u8]| str::from_utf8(line).is_err() && !line.trim_ascii_start().starts_with(b"#");
    match bytes.split(|byte| *byte == b'\n').position(is_bad) {
        Some(index) => Err((Some(index + 1), "this line is not UTF-8; save the file as UTF-8")),
        None => Ok(String::from_utf8_lossy(bytes).into_owned()),
    }
}

/// Adds the likely cause to a message of the TOML parser.
pub(super) fn explain_syntax(text: &str, line: Option<usize>, message: &str) -> String {
    let content = line.and_then(|line| text.lines().nth(line - 1)).unwrap_or_default();
    let has_bare_unit = content.split(['=', ',']).skip(1).map(str::trim).any(|value| {
        let rest = value.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        rest.len() < value.len() && rest.trim_start().starts_with(|c: char| c.is_alphabetic() || c == '%')
    });
    let hint = if content.contains(['“', '”', '‘', '’']) {
        "; the line has curly quotes, and TOML needs straight ones"
    } else if content.contains('\u{a0}') {
        "; the line has a no-break space"
    } else if has_bare_unit {
        "; a value with a unit needs quotes, as in \"8GiB\" or \"30s\""
    } else {
        ""
    };
    format!("{}{hint}", message.trim())
}
