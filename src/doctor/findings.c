#include "doctor/findings.h"

void findings_add(ARRAY(struct finding) *findings, const char *topic, enum verdict verdict, const char *remedy,
                  const char *format, ...)
{
	struct finding finding = { topic, verdict, FORMAT_ARGUMENTS(format), remedy };
	arrput(*findings, finding);
}

void findings_free(ARRAY(struct finding) findings)
{
	FOR_EACH(finding, findings)
		free(finding->text);
	arrfree(findings);
}
