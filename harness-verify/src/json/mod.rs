//! "The data is right": its shape.

mod keywords;

use harness_core::{
    TimeSpan, Value, Verdict,
    document::{Document, one_or_many},
    schema::{check_schema, tag_first},
    verify::{Candidate, Plan, Rung},
};
use jsonschema::Validator;
use serde::Deserialize;

use crate::{
    evidence::{clip, verdict},
    halt::{CheckResult, Halt, blocking},
    verifier::{Options, plan, verifier},
    work::{RelativePath, Work},
};

/// The kind `json`: a file is JSON, or JSON Lines, that fits a JSON Schema.
///
/// ```yaml
/// - json: out/report.json
///   schema: report.schema.json   # or the schema itself; the run may not change the file
///   optional_keywords: [tsType]  # any other unknown keyword is an error, unless it starts with `x-`
/// ```
///
/// ```
/// # #[tokio::main] async fn main() {
/// use harness_core::{Criterion, json};
/// use harness_verify::{Json, Outcome, testing::Trial};
///
/// let fits = Criterion::new("json", "out.json").with("schema", json!({"required": ["total"]}));
/// Trial::with_files([("out.json", "{}")], Json, fits).await.verdict().await.assert(Outcome::Fail);
/// # }
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Json;

#[derive(Deserialize)]
struct Args {
    json: RelativePath,
    schema: Option<Value>,
    #[serde(default, deserialize_with = "one_or_many")]
    optional_keywords: Vec<String>,
    rung: Option<Rung>,
    timeout: Option<TimeSpan>,
}

impl Options for Args {
    fn plan(&self) -> Result<Plan, String> {
        match &self.schema {
            Some(Value::String(path)) => drop(RelativePath::try_from(path.clone())?),
            Some(schema) => drop(compile(schema, &self.optional_keywords)?),
            None => {}
        }
        Ok(plan(Rung::Syntax, self.rung, self.timeout))
    }
}

verifier!(Json);

impl Json {
    async fn evaluate(&self, args: Args, candidate: &Candidate) -> CheckResult {
        let work = Work::of(candidate)?;
        let claim = if args.schema.is_some() {
            "fits its schema"
        } else {
            "is valid JSON"
        };
        let mut schema = args.schema;
        let mut risk = None;
        if let Some(Value::String(path)) = &schema {
            let path = RelativePath::try_from(path.clone()).map_err(Halt::Inconclusive)?;
            risk = work.reference(&path).await?;
            let text = work.text(&path).await.map_err(Halt::into_inconclusive)?;
            schema = Some(
                Document::new(&path, &text)
                    .parse()
                    .map_err(|error| Halt::Inconclusive(error.to_string()))?,
            );
        }
        let text = work.text(&args.json).await?;
        let path = args.json;
        let validate = move || {
            let validator = schema
                .map(|schema| compile(&schema, &args.optional_keywords))
                .transpose()
                .map_err(Halt::Inconclusive)?;
            let by_line = [".jsonl", ".ndjson"]
                .iter()
                .any(|end| path.to_lowercase().ends_with(end));
            let parts: Vec<_> = if by_line {
                text.lines().collect()
            } else {
                vec![&text]
            };
            let mut problems = Vec::new();
            for (part, line) in parts
                .into_iter()
                .zip(1..)
                .filter(|(part, _)| !by_line || !part.trim().is_empty())
            {
                let at = if by_line {
                    format!("{path}:{line}")
                } else {
                    path.to_string()
                };
                let value = serde_json::from_str(part)
                    .map_err(|why| Halt::Fail(format!("{at}: not valid JSON: {why}")))?;
                let errors = validator
                    .iter()
                    .flat_map(|it| it.iter_errors(&value))
                    .take(1000_usize.saturating_sub(problems.len()));
                let errors = errors.map(|error| {
                    format!(
                        "{at}#{}: {}",
                        error.instance_path(),
                        clip(&error.to_string(), 200)
                    )
                });
                problems.extend(errors);
            }
            problems.extend(text.trim().is_empty().then(|| format!("{path} is empty")));
            Ok(verdict(problems, format!("{path} {claim}")))
        };
        Ok(risk
            .into_iter()
            .fold(blocking(validate).await?, Verdict::risk))
    }
}

fn compile(schema: &Value, optional_keywords: &[String]) -> Result<Validator, String> {
    let options = jsonschema::options()
        .offline()
        .should_validate_formats(true);
    let built = check_schema(schema).and_then(|()| {
        options
            .build(&tag_first(schema))
            .map_err(|error| error.to_string())
    });
    let built =
        built.and_then(|validator| keywords::check(schema, optional_keywords).map(|()| validator));
    built.map_err(|error| format!("`schema` is not a usable JSON Schema: {error}"))
}
