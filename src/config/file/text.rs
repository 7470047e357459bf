//! Files as editors save them.

use std::char::REPLACEMENT_CHARACTER;

use toml_parser::lexer::TokenKind;

/// The text without a byte order mark, or the line and cause of the fault.
pub(super) fn decode(bytes: &[u8]) -> Result<String, (usize, &'static str)> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    // A newline that a Unix tool has added to a UTF-16 file is half a character.
    let text = match text.strip_suffix(REPLACEMENT_CHARACTER) {
        Some(rest) if bytes.ends_with(b"\n") => rest,
        _ => &text,
    };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // Another encoding does no harm in a line that is only a comment. In a name it would never match.
    let is_bad = |line: &str| line.contains(REPLACEMENT_CHARACTER) && !line.trim_start().starts_with('#');
    match text.lines().position(is_bad) {
        Some(index) if has_errors => Err((index + 1, "this line is not UTF-8; save the file as UTF-8")),
        _ => Ok(text),
    }
}

/// A valid file with each key on the line that it had. People keep passwords in comments.
pub(crate) fn without_comments(bytes: &[u8]) -> String {
    let text = decode(bytes).unwrap_or_default();
    let kept = toml_parser::Source::new(&text).lex().filter(|token| token.kind() != TokenKind::Comment);
    kept.filter_map(|token| text.get(token.span().start()..token.span().end())).collect()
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
