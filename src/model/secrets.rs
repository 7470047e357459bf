//! Masks passwords, tokens and keys in text that a framework chose. In doubt it masks.

use std::sync::LazyLock;

use regex::{Captures, Regex, RegexBuilder};

use crate::util::text::{LONGEST_TEXT, bounded, bounded_as, clip};

const MASK: &str = "***";
/// How many bytes of a long value are searched for secrets, of which only the first few are kept.
const MASKED_START: usize = 4096;

/// The name of a flag, property or variable that holds a secret.
const NAME: &str = concat!(
    r"[\w.-]*(?:(?:passw|passphrase|secret|cred(?:s|ential)|authorization|apikey|token|webhook|\.sas\.)[\w.-]*",
    r"|(?:keys?|pass|auth|jwt)(?:[_.-][\w.-]*)?|pwd|psw|pw|_pat|signature|sig|cookie)\d*",
);
/// Names that only look like it.
const HARMLESS: &str = concat!(
    r"(?:[_.-](?:file|path|dir|stdin)|(?:partition|sort|primary)[_.-]?keys?|max[_.-]?tokens|serializer|bypass)",
    r"\W*$",
);
/// A quoted or escaped part of a word of a shell.
const QUOTED: &str = r#"\\"(?:[^\\]|\\[^"])*\\"|"(?:[^"\\]|\\.)*"|'[^']*'|\\."#;
/// Where such a secret starts, it runs to the end of the word.
const LEADS: [&str; 7] = [
    r"(?:^|\s)(?:-[a-z]*u|--(?:proxy-)?user)[\s=]*['\x22]?[^\s:]+:",
    r"\b(?:mysql\w*|mariadb|mongo\w*|cqlsh|sshpass|docker login|beeline)\b[^;|&]*?\s(?-i:-p)\s*",
    r"\bsqlcmd\b[^;|&]*?\s(?-i:-P)\s*",
    r"\bredis-cli\b[^;|&]*?\s-a\s+",
    r"\bldap\w+[^;|&]*?\s(?-i:-w)\s+",
    r"\bset\s+[\w.]*(?:secret|token)\w*\s+",
    r#""name"\s*:\s*"[\w.-]*(?:passw|secret|token|key)[\w.-]*"\s*,\s*"value"\s*:\s*"#,
];
const SHAPES: &str = concat!(
    r"(?-i:\b(?:(?:AKIA|ASIA)[A-Z0-9]{16}|(?:gh[pousr]_|github_pat_|glpat-|sk_live_|xox[abps]-)[\w-]{10,}",
    r"|eyJ[\w-]{8,}\.[\w.-]+))",
);

/// What a match has between its groups `before` and `after` is masked.
static RULES: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    // A long flag is no value, or the secret after it would lose its name.
    let word = format!(r"(?:{QUOTED}|-[^\s-]|[^\s-])(?:{QUOTED}|\S)*");
    let value = format!(r"(?:{QUOTED}|[^\s;])+");
    let rules = [
        r"(?<before>-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?)(?<after>-----END|\z)".to_owned(),
        r"(?<before>https?://)[\w.~-]{16,}(?<after>(?::[^\s/@]*)?@)".into(),
        r"(?<before>://[^\s/:]*:)\S+(?<after>@)".into(),
        r"(?<before>(?:oracle:\w+:|sqlplus\s+)\w+/)\S+(?<after>@)".into(),
        r"(?<before>\w:)[^\s:]+(?<after>@(?:tcp|unix)\()".into(),
        r"(?<before>\becho\s+)[^|]+(?<after>\s\|[^|]*--password-stdin)".into(),
        r#"(?<before>\b(?:bearer|authorization\W+(?:basic|token|digest))\s+)[^\s'"]+"#.into(),
        format!("(?<before>{}){word}", LEADS.join("|")),
        format!(r#"(?<before>[?&]{NAME}=)[^\s&'"]+"#),
        format!("(?<before><{NAME}>)[^<]+"),
        format!(r"(?<before>(?:^|[\s=])'{NAME}\s*[=:]\s*)(?:[^']|'\\'')*(?<after>')"),
        format!(r#"(?<before>(?:^|[\s=])"{NAME}\s*[=:]\s*)(?:[^"\\]|\\.)*(?<after>")"#),
        format!(r#"(?<before>{NAME}\\?["']\s*[:=]\s*\\?["'])(?:[^"'\\]|\\[^"]|'\w)*"#),
        format!(r#"(?<before>{NAME}\\?"\s*:\s*)(?:\d+|\[[^\]]*\])"#),
        format!(r"(?<before>(?:^|[^\w.?&$'\x22-]){NAME}(?:\s*\\?=\s*|:\s*)){value}"),
        format!(r#"(?<before>\S['"]{NAME}=){value}"#),
        format!(r#"(?<before>(?:^|[\s'"])-{NAME}['"]?(?:\s|\\\n)+){word}"#),
        SHAPES.into(),
    ];
    rules.iter().map(|rule| compile(rule)).collect()
});

static IS_HARMLESS: LazyLock<Regex> = LazyLock::new(|| compile(HARMLESS));
/// Matches with a colon but no password: a URL or ids after `-u`, and a port before a path.
static IS_ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| compile(r"^\s?-[a-z]*u\s*(?:['\x22]?[\w:]+://|\d+:\d+$)|^://[^\s:]*:\d{2,5}/"));

#[expect(clippy::expect_used, reason = "the patterns are constants, and the tests compile them")]
fn compile(pattern: &str) -> Regex {
    // Unicode's \w would take megabytes.
    let ascii = pattern.replace(r"[\w", "[0-9a-z_").replace(r"[^\w", "[^0-9a-z_").replace(r"\w", "[0-9a-z_]");
    let ascii = ascii.replace(r"\W", "[^0-9a-z_]").replace(r"\b", r"(?-u:\b)").replace(r"\d", "[0-9]");
    RegexBuilder::new(&ascii).case_insensitive(true).build().expect("a valid pattern")
}

pub(crate) fn mask(text: &str) -> String {
    let replace = |found: &Captures<'_>| {
        let [before, after] =
            ["before", "after"].map(|name| found.name(name).map_or("", |part| part.as_str()));
        match IS_HARMLESS.is_match(before) || IS_ADDRESS.is_match(&found[0]) {
            true => found[0].to_owned(),
            false => format!("{before}{MASK}{after}"),
        }
    };
    RULES.iter().fold(text.into(), |text, rule| match rule.is_match(&text) {
        true => rule.replace_all(&text, &replace).into(),
        false => text,
    })
}

/// The value of a variable or a label.
pub(crate) fn mask_value(name: &str, value: &str) -> String {
    static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{NAME}$")));
    let is_harmless = IS_HARMLESS.is_match(name) || matches!(name, "PWD" | "OLDPWD");
    if SECRET_NAME.is_match(name) && !is_harmless { MASK.into() } else { mask(value) }
}

/// A long key is kept by its end too, which tells whether the value is a secret.
pub(crate) fn bounded_label((key, value): &(String, String)) -> (String, String) {
    (bounded(key), bounded_value(value))
}

/// The value of a label, at a bounded length. A cut could part a secret from the words that mark it, so a long
/// value is masked first.
pub(crate) fn bounded_value(value: &str) -> String {
    if value.len() <= LONGEST_TEXT {
        return value.into();
    }
    bounded_as(&mask(clip(value, MASKED_START)), value)
}

/// Masks `user:password@` alone, for messages that quote a value of the config.
pub(crate) fn mask_addresses(text: &str) -> String {
    static PASSWORD: LazyLock<Regex> = LazyLock::new(|| compile(r#"(?<user>[^\s/:"]:)[^/\s"][^"]*@"#));
    PASSWORD.replace_all(text, format!("${{user}}{MASK}@")).into()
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
            "--no-auth --token hunter2",
            "--tokenValue -hunter2 --creds hunter2 --auth-string hunter2 DB_PASS_PROD=hunter2",
            "jdbc:oracle:thin:scott/hunter2@db:1521:x mongodb://ana@corp.com:hunter2@db/x ana:hunter2@tcp(db:3306)/x",
            "https://hunter2hunter2hunter2:x-oauth-basic@git/x",
            "curl -su ana:hunter2 --proxy-user ana:hunter2",
            "redis-cli -a hunter2",
            "aws configure set aws_secret_access_key hunter2",
            "echo hunter2 | docker login --password-stdin",
            r"<password>hunter2</password> spark.ssl.keyPassword\=hunter2",
            r#"{"name":"DB_PASSWORD","value":"hunter2"} {"apiKeys":["hunter2"]}"#,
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
            "spark-submit --master mesos://gate:5055 --driver-url spark://CoarseGrainedScheduler@10.0.0.1:7077 é",
            "python -u hdfs://nn:8020/job.py wasbs://production-data-emea@acct http://host:8080/users/ana@corp.com",
            "docker run -u 1000:1000 -v $PWD:/work mysql -P 3306 --password-file /etc/p --partition-key day",
        ] {
            assert_eq!(mask(text), text);
        }
        assert_eq!(mask_value("MARATHON_APP_ID", "/web"), "/web");
        assert_eq!(mask_value("GITHUB_TOKEN", "a b"), "***");
        assert_eq!(mask_value("DATABASE_URL", "mysql://a:b@db/x"), "mysql://a:***@db/x");
    }
}
