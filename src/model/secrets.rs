//! Masks passwords, tokens and keys in text that a framework chose. In doubt it masks.

use std::sync::LazyLock;

use regex::{Regex, RegexBuilder};

const MASK: &str = "***";

/// The name of a flag, property or variable that holds a secret.
const NAME: &str = concat!(
    r"[\w.-]*(?:(?:passw|passphrase|secret|credential|authorization|apikey)[\w.-]*",
    r"|(?:token|key)s?(?:[_.-][\w.-]*)?|pass|pwd|pw|auth|signature|sig|cookie)\d*",
);
/// One word of a shell, with any quoted parts.
const WORD: &str = r#"(?:\\"(?:[^\\]|\\[^"])*\\"|"(?:[^"\\]|\\.)*"|'[^']*'|\\.|\S)+"#;

/// Each match is cut down to its groups `before` and `after`, with the mask between.
static RULES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let rules = [
        r"(?<before>-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?)(?<after>-----END|\z)".to_owned(),
        r"(?<before>://[^\s/:@]*:)\S+(?<after>@)".into(),
        r"(?<before>://)[\w.~-]{16,}(?<after>@)".into(),
        r#"(?<before>\b(?:bearer|authorization\W+(?:basic|token|digest))\s+)[^\s'"]+"#.into(),
        format!(r"(?<before>(?:^|\s)(?:-u|--user)[\s=]*['\x22]?[^\s:]+:){WORD}"),
        format!(r"(?<before>\b(?:mysql\w*|sshpass|docker login|beeline)\b[^;|&]*?\s-p\s*){WORD}"),
        format!(r#"(?<before>[?&]{NAME}=)[^\s&'"]+"#),
        format!(r"(?<before>(?:^|[\s=])'{NAME}\s*[=:]\s*)(?:[^']|'\\'')*(?<after>')"),
        format!(r#"(?<before>(?:^|[\s=])"{NAME}\s*[=:]\s*)(?:[^"\\]|\\.)*(?<after>")"#),
        format!(r#"(?<before>{NAME}\\?["']\s*[:=]\s*\\?["'])(?:[^"'\\]|\\[^"]|'\w)*"#),
        format!(r"(?<before>(?:^|[^\w.?&'\x22-]){NAME}(?:\s*=\s*|:\s*)){WORD}"),
        format!(r#"(?<before>\S['"]{NAME}=){WORD}"#),
        format!(r#"(?<before>(?:^|[\s'"])-{NAME}['"]?(?:\s|\\\n)+){WORD}"#),
        r"(?-i:\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|gh[pousr]_\w{20,}|xox[abps]-[\w-]{10,}|eyJ[\w-]{8,}\.[\w.-]+))"
            .into(),
    ];
    rules.iter().map(|rule| compile(rule)).collect()
});

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests compile them")]
fn compile(pattern: &str) -> Regex {
    // Unicode's \w would take megabytes.
    let ascii = pattern.replace(r"[\w", "[0-9a-z_").replace(r"[^\w", "[^0-9a-z_").replace(r"\w", "[0-9a-z_]");
    let ascii = ascii.replace(r"\W", "[^0-9a-z_]").replace(r"\b", r"(?-u:\b)").replace(r"\d", "[0-9]");
    RegexBuilder::new(&ascii).case_insensitive(true).build().expect("a valid pattern")
}

pub(crate) fn mask(text: &str) -> String {
    let replacement = format!("${{before}}{MASK}${{after}}");
    RULES.iter().fold(text.into(), |text, rule| match rule.is_match(&text) {
        true => rule.replace_all(&text, &replacement).into(),
        false => text,
    })
}

/// The value of a variable or a label.
pub(crate) fn mask_value(name: &str, value: &str) -> String {
    static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{NAME}$")));
    if SECRET_NAME.is_match(name) { MASK.into() } else { mask(value) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_what_follows_them_stays() {
        for secret in [
            "--password hunter2",
            "--password=hunter2",
            "--db-password 'my hunter2'",
            r#"--token "my \" hunter2""#,
            "--password a\\ hunter2",
            "-Dhttp.proxyPassword=hunter2",
            "--conf spark.hadoop.fs.s3a.secret.key=hunter2",
            "--conf 'spark.ssl.keyPassword=my hunter2'",
            r#"--conf "spark.driver.extraJavaOptions=-Dx=1 -Dapi.token=hunter2 -Dy=2""#,
            "'--password=it'\\''s hunter2'",
            "AWS_SECRET_ACCESS_KEY=hunter2 run",
            "export PGPASSWORD=\"my hunter2\";",
            "--api-key hunter2",
            "postgres://ana:hun/t@hunter2@db:5432/x",
            "zk://ana:hunter2@z1:2181/mesos",
            "https://hunter2hunter2hunter2@git/x",
            "'https://api/x?a=1&access_token=hunter2&b=2'",
            "jdbc:sqlserver://db;user=a;password=hunter2",
            "curl -H 'Authorization: Bearer hunter2'",
            "curl -H \"Authorization: Basic hunter2\"",
            "curl -H 'X-Api-Key: hunter2'",
            "curl -u ana:hunter2",
            "mysql -h db -phunter2",
            r#"--json '{"user":"a","password": "my hunter2"}'"#,
            r#"--json "{\"secret\":\"my hunter2\"}""#,
            "-----BEGIN RSA PRIVATE KEY-----\nhunter2\n-----END RSA PRIVATE KEY-----",
        ] {
            let masked = mask(&format!("run {secret} --market emea"));
            assert!(
                !masked.contains("hunter2") && masked.ends_with(" --market emea"),
                "{secret} -> {masked}"
            );
        }
    }

    #[test]
    fn plain_commands_stay_as_they_are() {
        for text in [
            "java -cp /opt/keystone/* Main --author ana --keytab /etc/a.keytab -p 8080 --user ana",
            "spark-submit --master mesos://gate:5055 --driver-url spark://Scheduler@10.0.0.1:7077 é",
        ] {
            assert_eq!(mask(text), text);
        }
        assert_eq!(mask_value("MARATHON_APP_ID", "/web"), "/web");
        assert_eq!(mask_value("GITHUB_TOKEN", "a b"), "***");
        assert_eq!(mask_value("DATABASE_URL", "mysql://a:b@db/x"), "mysql://a:***@db/x");
    }
}
